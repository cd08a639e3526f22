#pragma once

#include <array>
#include <vector>

#include "gpu/target.h"
#include "schedule/plan.h"

namespace ingot::gpu {

/// What the plans of a method have shown of one loop's extent.
struct ExtentHistory {
  int64_t first = 0;
  /// Divides every extent seen.
  int64_t granule = 0;
  bool varies = false;
};
using KernelHistory = std::array<ExtentHistory, schedule::kVariableCount>;

/// What a writer needs to know besides the kernel.
struct Context {
  const schedule::Plan& plan;
  const Target& target;
  /// Keeps the code the same for other sizes: edges are guarded even where this size needs no guard.
  bool shapes_vary = false;
  /// One for each of the plan's kernels, where shapes vary; see Specializer::context_for.
  std::vector<KernelHistory> histories;

  const Capabilities& device() const { return target.capabilities; }

  // Choices that shape the code ask these instead of the extents. `kernel` must be one of the plan's.
  bool varies(const schedule::Kernel& kernel, schedule::Variable variable) const {
    return !histories.empty() && histories[&kernel - plan.kernels.data()][variable].varies;
  }
  /// A number that will probably divide this extent in later plans too.
  int64_t granule(const schedule::Kernel& kernel, schedule::Variable variable) const {
    return varies(kernel, variable) ? histories[&kernel - plan.kernels.data()][variable].granule
                                    : kernel.extents[variable];
  }
  /// The extent, or for one that varies, one of a very few sizes that stand for all.
  int64_t typical(const schedule::Kernel& kernel, schedule::Variable variable) const {
    const int64_t extent = kernel.extents[variable];
    if (!varies(kernel, variable)) return extent;
    if (variable == schedule::kBatch) return 8;
    if (variable != schedule::kRow || !kernel.is<schedule::Contraction>())
      return variable == schedule::kRow ? 4096 : 128;
    return extent <= 1024 ? 128 : extent <= 8192 ? 2048 : 16384;
  }
};

}  // namespace ingot::gpu
