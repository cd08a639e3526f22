#pragma once

#include <string>

#include "core/capabilities.h"

namespace ingot::cuda {

/// The GPU that kernels are written for. It needs no driver, so kernels can be compiled on any machine.
struct Target {
  /// As 90 for compute capability 9.0.
  int architecture;
  Capabilities capabilities;
  /// mma, ldmatrix and cp.async.
  bool has_matrix_units;
  bool has_warpgroup_mma;
  bool has_clusters;
  /// A kernel may start, and fetch its weights, while the one before it still runs.
  bool overlaps_launches;

  /// Honours INGOT_DISABLE.
  static Target describe(int architecture, int processor_count, int shared_memory_bytes);
  /// As NVRTC names it.
  std::string name() const { return "sm_" + std::to_string(architecture) + (has_warpgroup_mma ? "a" : ""); }
};

}  // namespace ingot::cuda
