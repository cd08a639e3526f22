#pragma once

#include "gpu/gpu_backend.h"
#include "gpu/launch_plan.h"

namespace ingot::gpu {

/// The way from a plan to its launches, for every GPU:
///   1. group the kernels into launches, and the launches that are alike (launch_groups.h)
///   2. write a variant of each group as statements (writers/), with the sizes that vary as arguments
///   3. have the device print and load it, and take the next variant if it refuses
///   4. time the other variants, and keep the fastest in the disk cache (tuner.h)
///   5. bind each launch's parameters to the plan's buffers
/// The result refers to `constants` by address.
LaunchPlan compile_launches(GpuBackend& backend, const schedule::Plan& plan,
                            const PendingConstants& constants, const CompileOptions& options);

}  // namespace ingot::gpu
