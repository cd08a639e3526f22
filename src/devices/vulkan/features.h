#pragma once

#include <string_view>

#include "gpu/target.h"

namespace ingot::vulkan {

/// Tensors start at multiples of this.
inline constexpr std::size_t kHeapGranule = 256;

/// All that the code may assume of a device. Profiles, switches and probes only ever take away from it.
struct Features : gpu::Target {
  /// Converts to float16 with ties to even, in one instruction.
  bool rounds_float16 = false;
  /// The floating-point widths, summed, for which a shader can ask that infinities and NaN be kept.
  int nan_preserving_widths = 0;
  /// The driver takes a product with a constant zero for zero, so it must not see what the factors are.
  bool hides_factors = false;
  /// Likewise for `x - x` and `0 / x`.
  bool hides_cancellations = false;
  /// The host can write the device's main memory.
  bool has_unified_memory = false;
  /// Kernels of one stage run without barriers between them.
  bool overlaps_kernels = true;
  /// Software spends far longer compiling an unrolled loop than it saves.
  bool unrolls_loops = true;
  /// Where the lanes hold a matrix as in the known layout, whether their second and third pair of elements
  /// have changed places.
  bool swaps_sum_pairs = false;
  bool swaps_left_pairs = false;
  int push_constant_bytes = 128;
};

/// Keeps only what the named profile allows: "apple", or "" for everything.
Features under_profile(Features features, std::string_view profile);
/// Under INGOT_VULKAN_PROFILE, and without what INGOT_DISABLE names.
Features as_configured(const Features& features);

}  // namespace ingot::vulkan
