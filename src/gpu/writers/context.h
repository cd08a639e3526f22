#pragma once

#include "gpu/target.h"
#include "schedule/plan.h"

namespace ingot::gpu {

/// What a writer needs to know besides the kernel.
struct Context {
  const schedule::Plan& plan;
  const Target& target;

  const Capabilities& device() const { return target.capabilities; }
};

}  // namespace ingot::gpu
