#pragma once

#include <vector>

#include "formats/common/bytes.h"
#include "ingot_internal/function.h"

// The record of a function's symbols, which a blob holds for itself and a compile spec for its method.
namespace ingot::formats::blob {

/// Refuses a record that is damaged, or that does not describe the inputs of `function`.
ops::DeclaredSizes read_sizes(Bytes record, const ops::Function& function);
std::vector<std::byte> write_sizes(const ops::DeclaredSizes& sizes);

}  // namespace ingot::formats::blob
