#pragma once

#include <vector>

#include "formats/common/bytes.h"
#include "ingot_internal/files.h"

// NumPy's .npz files: zip archives of .npy files, compressed or not.
namespace ingot::formats::npy {

/// Whether this is a zip archive that starts with a .npy file.
bool is_npz(Bytes file);

/// As load_arrays.
std::vector<NamedArray> parse_arrays(Bytes file);

}  // namespace ingot::formats::npy
