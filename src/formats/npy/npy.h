#pragma once

#include <string>

#include "formats/common/bytes.h"
#include "ingot/tensor.h"

// NumPy's .npy files, versions 1 to 3.
namespace ingot::formats::npy {

/// A row-major copy on the CPU, whatever the file's order of dims and bytes.
Tensor parse(Bytes file);
Tensor load(const std::string& path);

/// What comes before the row-major bytes of such a tensor. Throws for a dtype that NumPy lacks.
std::string header(DType dtype, const Shape& shape);

}  // namespace ingot::formats::npy
