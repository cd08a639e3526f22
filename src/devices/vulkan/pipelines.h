#pragma once

#include <memory>
#include <span>

#include "devices/vulkan/gpu.h"
#include "devices/vulkan/printer.h"
#include "gpu/loaded_kernels.h"

namespace ingot::vulkan {

struct Pipeline final : gpu::LoadedKernel {
  Pipeline(const Gpu& gpu, const gpu::Source& source)
      : handle(gpu), places(gpu.features(), source.parameters) {}

  Owned<VkPipeline, &Api::DestroyPipeline> handle;
  ParameterPlaces places;
};

/// Compiles shaders, and shares each pipeline among the plans that hold it. Safe to use from any thread.
class Pipelines {
 public:
  explicit Pipelines(const Gpu& gpu);

  /// As those of GpuBackend.
  std::vector<gpu::Loading> load(std::span<const gpu::Source* const> sources, gpu::Deadline deadline);
  std::string identity() const;

 private:
  std::shared_ptr<const Pipeline> build(const gpu::Source& source) const;

  const Gpu& gpu_;
  /// Names the device and the driver.
  std::string driver_;
  gpu::LoadedKernels kernels_;
};

}  // namespace ingot::vulkan
