#pragma once

#include "ingot/program.h"
#include "schedule/plan.h"

namespace ingot::runtime {

/// All but its time.
KernelProfile describe_kernel(const schedule::Plan& plan, const schedule::Kernel& kernel,
                              SizeValues sizes = {});

}  // namespace ingot::runtime
