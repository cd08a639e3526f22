#pragma once

#include <string>
#include <vector>

#include "ingot/checkpoint.h"

// Each returns what its format could not keep.
namespace ingot::checkpoint {

using Losses = std::vector<std::string>;

Losses write_torch_zip(const Tree& tree, const SaveOptions& options, const std::string& path);
Losses write_safetensors(const Tree& tree, const std::string& path);

}  // namespace ingot::checkpoint
