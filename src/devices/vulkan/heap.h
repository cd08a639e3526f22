#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "devices/vulkan/gpu.h"
#include "ingot/device.h"

namespace ingot::vulkan {

/// Some bytes of a heap, as kernels, transfer commands and the host each name them.
struct Place {
  VkDeviceAddress address = 0;
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceSize offset = 0;
  std::byte* host = nullptr;  // null unless the heap is mapped
};

/// Hands out pieces of a few large buffers. Drivers limit the number of allocations, and MoltenVK pays for
/// every addressable buffer in every submission. Safe to use from any thread.
class Heap {
 public:
  enum class Use : std::uint8_t {
    Tensors,  // the device's main memory; mapped if that is unified
    Tables,   // mapped, and as near to the device as can be
    Staging,  // mapped, and quick for the host to read
  };
  Heap(Gpu& gpu, Use use);

  /// The bytes return to the heap with the last reference.
  std::shared_ptr<const Place> allocate(std::size_t size);
  /// Nothing unless all the bytes are in one of the heap's buffers.
  std::optional<Place> find(VkDeviceAddress address, std::size_t size) const;
  /// Throws instead.
  Place locate(VkDeviceAddress address, std::size_t size) const;
  /// Whether the host reads it at the speed of its own memory.
  bool is_host_cached() const { return is_host_cached_; }
  MemoryUse use() const;
  /// Returns the unused buffers to the driver.
  void trim();

 private:
  struct Block {
    Owned<VkDeviceMemory, &Api::FreeMemory> memory;
    Owned<VkBuffer, &Api::DestroyBuffer> buffer;
    std::size_t size = 0;
    std::byte* host = nullptr;
  };

  using GapsByAddress = std::map<VkDeviceAddress, std::size_t>;
  using GapsBySize = std::set<std::pair<std::size_t, VkDeviceAddress>>;
  /// The two entries for one gap. They are made beforehand, so that giving bytes back cannot fail.
  struct GapEntries {
    GapsByAddress::node_type by_address;
    GapsBySize::node_type by_size;
  };
  class Lease;

  static GapEntries make_gap_entries();
  VkDeviceAddress take(std::size_t size);
  void give_back(VkDeviceAddress address, std::size_t size, GapEntries entries);
  void grow(std::size_t needed);
  bool add_block(std::size_t size);
  void drop_unused_blocks();
  void add_gap(VkDeviceAddress address, std::size_t size, GapEntries entries);
  GapEntries remove_gap(VkDeviceAddress address, std::size_t size);

  Gpu& gpu_;
  uint32_t memory_type_ = 0;
  bool is_mapped_ = false;
  bool is_host_cached_ = false;
  std::size_t smallest_block_;
  std::size_t largest_block_ = 0;

  mutable std::mutex mutex_;
  std::map<VkDeviceAddress, Block> blocks_;
  GapsByAddress gaps_;
  GapsBySize gaps_by_size_;
  MemoryUse use_;
};

}  // namespace ingot::vulkan
