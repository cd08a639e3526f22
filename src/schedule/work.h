#pragma once

#include "schedule/plan.h"

namespace ingot::schedule {

/// The least that a kernel has to do.
struct Work {
  /// Read and written.
  std::size_t bytes;
  /// With a multiply-add as two.
  double flops;
};

/// At these sizes, or else at the typical ones.
Work work_of(const Plan& plan, const Kernel& kernel, std::optional<SizeValues> sizes = {});

}  // namespace ingot::schedule
