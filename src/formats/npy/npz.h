#pragma once

#include <string>
#include <vector>

#include "formats/common/bytes.h"
#include "ingot/tensor.h"

// NumPy's .npz files: zip archives of .npy files, compressed or not.
namespace ingot::formats::npy {

struct NamedArray {
  /// Empty for the one array of a .npy file.
  std::string name;
  Tensor tensor;
};

/// Whether this is a zip archive that starts with a .npy file.
bool is_npz(Bytes file);

/// The arrays of a .npz or a .npy file, in the order in which they were saved. Content decides which it is.
std::vector<NamedArray> parse_arrays(Bytes file);
std::vector<NamedArray> load_arrays(const std::string& path);

}  // namespace ingot::formats::npy
