#pragma once

#include <vector>

#include "gpu/writers/context.h"
#include "gpu/writers/variants.h"
#include "schedule/likeness.h"

namespace ingot::gpu {

/// Kernels of one stage that run as one launch, each on its own range of workgroups.
struct LaunchSite {
  std::vector<const schedule::Kernel*> kernels;
  schedule::Likeness likeness;
  std::size_t group;
};

/// Launches that are alike. The first one's code serves for all, so they are compiled and tuned once.
struct LaunchGroup {
  std::size_t first_site;
  /// The likeliest first.
  std::vector<Variant> variants;
  /// Otherwise they are the portable variants, and there is nothing to fall back on.
  bool uses_matrix_units;
};

struct LaunchGroups {
  std::vector<LaunchSite> sites;
  std::vector<LaunchGroup> groups;
};

LaunchGroups group_launches(const Context& context, bool allow_tf32);

struct LaunchCode {
  Code code;
  Size workgroups;
};

LaunchCode write_launch(const Context& context, KernelList kernels, const Variant& variant);

}  // namespace ingot::gpu
