#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "devices/vulkan/gpu.h"
#include "devices/vulkan/shader.h"

namespace ingot::vulkan {

using Pipeline = Owned<VkPipeline, &Api::DestroyPipeline>;

/// Compiles shaders, and shares each pipeline among the plans that hold it. Safe to use from any thread.
class Pipelines {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  explicit Pipelines(const Gpu& gpu);

  /// Works on all cores, in about the given order. Those not begun by the deadline are null.
  std::vector<std::shared_ptr<const Pipeline>> get(std::span<const Shader* const> shaders,
                                                   Deadline deadline = Deadline::max());
  /// Names the device, the driver and the features in use, for the keys of caches.
  const std::string& identity() const { return identity_; }

 private:
  std::shared_ptr<const Pipeline> find(Digest digest);
  std::shared_ptr<const Pipeline> build(const Shader& shader) const;

  const Gpu& gpu_;
  std::string identity_;
  std::mutex mutex_;
  std::map<Digest, std::weak_ptr<const Pipeline>> alive_;
};

}  // namespace ingot::vulkan
