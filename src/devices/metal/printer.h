#pragma once

#include <string>

#include "gpu/code/needs.h"

namespace ingot::metal {

inline constexpr const char* kKernelName = "ingot_kernel";

/// A kernel in Metal Shading Language. It takes its parameters as a struct in buffer 0, and all its shared
/// arrays as threadgroup memory 0.
std::string print_kernel(const gpu::Code& code, const gpu::Needs& needs);

/// What must precede it.
const std::string& kernel_prelude();

}  // namespace ingot::metal
