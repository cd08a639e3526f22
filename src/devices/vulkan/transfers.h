#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "devices/vulkan/heap.h"

namespace ingot::vulkan {

/// Moves bytes to, from and within a heap: through its mapping if it has one, or else by the device, in
/// pieces, while the host fills or drains the next piece. Safe to use from any thread.
class Transfers {
 public:
  Transfers(Gpu& gpu, Heap& tensors);

  void upload(VkDeviceAddress destination, const std::byte* source, std::size_t size);
  void download(std::byte* destination, VkDeviceAddress source, std::size_t size);
  /// The two may overlap.
  void copy(VkDeviceAddress destination, VkDeviceAddress source, std::size_t size);
  void fill_zero(VkDeviceAddress destination, std::size_t size);

 private:
  struct Lane {
    Commands commands;
    std::shared_ptr<const Place> staging;
  };
  /// The lane for the piece at `offset`, once it has finished its last one.
  Lane& idle_lane(std::size_t offset);
  void copy_apart(const Place& destination, const Place& source, std::size_t size);

  Heap& tensors_;
  Heap staging_;
  std::mutex mutex_;
  std::array<Lane, 2> lanes_;
};

}  // namespace ingot::vulkan
