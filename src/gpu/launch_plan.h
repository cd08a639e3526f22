#pragma once

#include <variant>

#include "gpu/launch_list.h"
#include "gpu/target.h"
#include "schedule/plan.h"

namespace ingot::gpu {

/// A launch list with formulas for all that depends on the sizes.
struct LaunchPlan {
  struct Temporary {
    schedule::BufferId buffer;
  };
  struct Step {
    std::shared_ptr<const LoadedKernel> kernel;
    Size workgroups;
    std::vector<std::variant<Argument, Temporary, Size>> arguments;
    int stage;
    /// At the typical sizes, which are the largest.
    double seconds;
    std::vector<BufferView<Size>> views;
  };

  std::vector<Step> steps;
  /// For each of Plan::kernels.
  std::vector<std::size_t> launch_of_kernel;

  std::vector<Launch> at(SizeValues sizes, const schedule::MemoryLayout& memory, const Target& target) const;
};

}  // namespace ingot::gpu
