#pragma once

#include "gpu/gpu_backend.h"

namespace ingot::gpu {

/// The microseconds of each launch. It runs each of them a bounded number of times.
std::vector<double> time_launches(GpuBackend& backend, LaunchSpan launches, const Addresses& addresses);

}  // namespace ingot::gpu
