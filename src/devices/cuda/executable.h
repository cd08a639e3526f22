#pragma once

#include "core/backend.h"
#include "devices/cuda/kernel_library.h"
#include "devices/cuda/memory.h"

namespace ingot::cuda {

/// What lives as long as the process for each GPU in use.
struct Gpu {
  Gpu(ContextHandle handle, int device, const Target& described, bool has_pools)
      : context(handle), target(described), memory(handle, device, has_pools), kernels(handle, described) {}

  ContextHandle context;
  Target target;
  Memory memory;
  KernelLibrary kernels;
};

std::unique_ptr<Executable> compile_plan(Gpu& gpu, const schedule::Plan& plan,
                                         std::vector<std::shared_ptr<const Storage>> constants,
                                         const CompileOptions& options);

}  // namespace ingot::cuda
