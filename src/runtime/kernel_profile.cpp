#include "runtime/kernel_profile.h"

#include "schedule/work.h"

namespace ingot::runtime {

KernelProfile describe_kernel(const schedule::Plan& plan, const schedule::Kernel& kernel) {
  KernelProfile profile;
  profile.kind = name_of(kernel.algorithm);
  profile.extents.assign(kernel.extents.begin(), kernel.extents.end());
  for (const int origin : kernel.origins) {
    if (origin >= 0) profile.origins.push_back(plan.origins[origin]);
  }
  const schedule::Work work = work_of(plan, kernel);
  profile.bytes = work.bytes;
  profile.flops = work.flops;
  return profile;
}

}  // namespace ingot::runtime
