#include "devices/vulkan/features.h"

#include <algorithm>

#include "core/fail.h"
#include "core/os.h"
#include "core/switches.h"

namespace ingot::vulkan {

Features under_profile(Features features, std::string_view profile) {
  if (profile.empty()) return features;
  if (profile != "apple") fail("INGOT_VULKAN_PROFILE is '{}'; the only profile is 'apple'", profile);
  Capabilities& capabilities = features.capabilities;
  capabilities.has_float64 = false;
  capabilities.max_workgroup_size = std::min(capabilities.max_workgroup_size, 256);
  capabilities.shared_memory_bytes = std::min(capabilities.shared_memory_bytes, 32 << 10);
  capabilities.subgroup_size = 0;  // MoltenVK cannot promise one
  features.matrices.reset();
  capabilities.has_tiled_attention = false;
  features.rounds_float16 = false;
  features.nan_preserving_widths &= 16 + 32;
  features.push_constant_bytes = 128;
  features.max_grid_width = 65535;
  return features;
}

Features as_configured(const Features& features) {
  Features kept = under_profile(features, os::environment("INGOT_VULKAN_PROFILE"));
  if (is_disabled("subgroups")) kept.capabilities.subgroup_size = 0;
  if (is_disabled("matrix_units") || kept.capabilities.subgroup_size == 0) kept.matrices.reset();
  if (is_disabled("native_float16")) kept.rounds_float16 = false;
  if (is_disabled("mapping")) kept.has_unified_memory = false;
  if (is_disabled("overlap")) kept.overlaps_kernels = false;
  return kept;
}

}  // namespace ingot::vulkan
