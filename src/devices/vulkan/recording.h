#pragma once

#include "devices/vulkan/heap.h"
#include "gpu/gpu_backend.h"

// As those of GpuBackend. `tables` is where kernels find the arguments that are not pushed.
namespace ingot::vulkan {

std::unique_ptr<gpu::Recording> record(Gpu& gpu, Heap& tables, gpu::LaunchSpan launches);

gpu::Stopwatch stopwatch(Gpu& gpu, Heap& tables, std::vector<gpu::LaunchSpan> pieces,
                         const gpu::Addresses& addresses);

}  // namespace ingot::vulkan
