#pragma once

#include <string>

#include "gpu/target.h"

namespace ingot::cuda {

/// The GPU that kernels are written for. It needs no driver, so kernels can be compiled on any machine.
struct Target : gpu::Target {
  /// As 90 for compute capability 9.0.
  int architecture = 0;

  /// Honours INGOT_DISABLE.
  static Target describe(int architecture, int processor_count, int shared_memory_bytes);
  /// As NVRTC names it.
  std::string name() const {
    return "sm_" + std::to_string(architecture) + (has_warpgroup_products ? "a" : "");
  }
};

}  // namespace ingot::cuda
