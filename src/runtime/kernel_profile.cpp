#include "runtime/kernel_profile.h"

#include "schedule/work.h"

namespace ingot::runtime {

KernelProfile describe_kernel(const schedule::Plan& plan, const schedule::Kernel& kernel, SizeValues sizes) {
  KernelProfile profile;
  profile.kind = name_of(kernel.algorithm);
  for (const Size extent : kernel.extents) profile.extents.push_back(extent.at(sizes));
  for (const int origin : kernel.origins) {
    if (origin >= 0) profile.origins.push_back(plan.origins[origin]);
  }
  const schedule::Work work = work_of(plan, kernel, sizes);
  profile.bytes = work.bytes;
  profile.flops = work.flops;
  return profile;
}

}  // namespace ingot::runtime
