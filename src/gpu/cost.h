#pragma once

#include "gpu/gpu_backend.h"
#include "gpu/writers/variants.h"

namespace ingot::gpu {

/// How long a launch takes on a slow GPU with the device's number of processors.
double estimated_seconds(const GpuBackend& backend, const schedule::Plan& plan, KernelList kernels,
                         bool uses_matrix_units);

}  // namespace ingot::gpu
