#pragma once

#include <mutex>
#include <utility>

#include "devices/vulkan/adapter.h"

namespace ingot::vulkan {

/// An open device and its queue. It stays open until the process ends.
class Gpu {
 public:
  Gpu(const Adapter& adapter, const Features& features);

  const Adapter& adapter() const { return adapter_; }
  const Features& features() const { return features_; }
  /// Only before any plan is compiled. The device keeps what it was opened with.
  void restrict_to(const Features& fewer) { features_ = fewer; }
  VkDevice handle() const { return device_; }
  /// Of every kernel: push constants and nothing else.
  VkPipelineLayout layout() const { return layout_; }

  void submit(VkCommandBuffer commands, VkFence fence);

 private:
  const Adapter& adapter_;
  Features features_;
  VkDevice device_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::mutex queue_mutex_;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
};

/// Owns an object of a device. `kDestroy` is the member of Api that ends it.
template <class Handle, auto kDestroy>
class Owned {
 public:
  explicit Owned(const Gpu& gpu) : device_(gpu.handle()) {}
  Owned(Owned&& other) noexcept : device_(other.device_), handle_(std::exchange(other.handle_, Handle{})) {}
  Owned& operator=(Owned&&) = delete;
  ~Owned() {
    if (handle_ != Handle{}) (api().*kDestroy)(device_, handle_, nullptr);
  }

  Handle get() const { return handle_; }
  /// For the function that creates the object to write to.
  Handle* out() { return &handle_; }

 private:
  VkDevice device_;
  Handle handle_{};
};

/// A command buffer that can be recorded, and then run any number of times. For one thread at a time.
class Commands {
 public:
  explicit Commands(Gpu& gpu);
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands() { settle(); }

  /// Discards what was recorded before.
  VkCommandBuffer begin();
  /// Ends the recording, with a barrier that lets the host and later submissions use what it wrote.
  void end();
  void submit();
  bool has_finished() const;
  /// Returns at once if nothing is running.
  void wait();
  /// Waits too, and tells whether it can be used again.
  bool settle() noexcept;

 private:
  Gpu& gpu_;
  Owned<VkCommandPool, &Api::DestroyCommandPool> pool_;
  Owned<VkFence, &Api::DestroyFence> fence_;
  VkCommandBuffer buffer_ = VK_NULL_HANDLE;
  bool is_running_ = false;
  /// The fence may be in any state.
  bool has_failed_ = false;
};

}  // namespace ingot::vulkan
