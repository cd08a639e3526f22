#pragma once

#include <cstdint>
#include <string_view>

#include "core/capabilities.h"

namespace ingot::vulkan {

/// The size of a subgroup's float16 product with float32 sums.
struct MatrixShape {
  int rows = 0;
  int columns = 0;
  int depth = 0;
};

/// All that the code may assume of a device. Profiles and switches only ever take away from it.
struct Features {
  Capabilities capabilities{.is_gpu = true};
  bool has_matrices = false;
  MatrixShape matrix;
  /// Converts to float16 with ties to even, in one instruction.
  bool rounds_float16 = false;
  /// The floating-point widths, summed, for which a shader can ask that infinities and NaN be kept.
  int nan_preserving_widths = 0;
  /// The host can write the device's main memory.
  bool has_unified_memory = false;
  /// Kernels of one stage run without barriers between them.
  bool overlaps_kernels = true;
  /// Software spends far longer compiling an unrolled loop than it saves.
  bool unrolls_loops = true;
  int push_constant_bytes = 128;
  std::int64_t max_grid_width = 65535;
  std::uint64_t max_allocation_bytes = std::uint64_t{1} << 30;
};

/// Keeps only what the named profile allows: "apple", or "" for everything.
Features under_profile(Features features, std::string_view profile);
/// Under INGOT_VULKAN_PROFILE, and without what INGOT_DISABLE names.
Features as_configured(const Features& features);

}  // namespace ingot::vulkan
