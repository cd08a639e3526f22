#pragma once

#include <string>

#include "devices/cuda/target.h"
#include "gpu/code/needs.h"

namespace ingot::cuda {

/// A kernel as CUDA C++. Its name is the macro KERNEL.
std::string print_kernel(const gpu::Code& code, const gpu::Needs& needs);

/// What must precede the kernels in a source file.
std::string kernel_prelude(const Target& target);

}  // namespace ingot::cuda
