#include "devices/vulkan/heap.h"

#include <algorithm>
#include <tuple>

#include "core/fail.h"

namespace ingot::vulkan {
namespace {

constexpr VkMemoryPropertyFlags kOnDevice = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kHostCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryPropertyFlags kMappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

std::size_t in_granules(std::size_t size) {
  return (std::max<std::size_t>(size, 1) + kHeapGranule - 1) & -kHeapGranule;
}

Owned<VkBuffer, &Api::DestroyBuffer> create_buffer(const Gpu& gpu, std::size_t size) {
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .size = size,
                                .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                         VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  Owned<VkBuffer, &Api::DestroyBuffer> buffer(gpu);
  check(api().CreateBuffer(gpu.handle(), &info, nullptr, buffer.out()), "allocating memory");
  return buffer;
}

VkMemoryRequirements requirements_of(const Gpu& gpu, VkBuffer buffer) {
  VkMemoryRequirements requirements{};
  api().GetBufferMemoryRequirements(gpu.handle(), buffer, &requirements);
  return requirements;
}

/// Vulkan promises buffers one type on the device and one that is mappable.
uint32_t choose_memory_type(const Gpu& gpu, Heap::Use use) {
  const VkPhysicalDeviceMemoryProperties& memory = gpu.adapter().memory;
  const uint32_t allowed = requirements_of(gpu, create_buffer(gpu, kHeapGranule).get()).memoryTypeBits;
  const auto merit = [&](uint32_t type) {
    const VkMemoryPropertyFlags flags = memory.memoryTypes[type].propertyFlags;
    const bool is_plain =
        (allowed >> type & 1U) != 0 && (flags & ~(kOnDevice | kMappable | kHostCached)) == 0;
    const bool is_local = (flags & kOnDevice) != 0;
    const bool is_mappable = (flags & kMappable) == kMappable;
    const bool is_cached = (flags & kHostCached) != 0;
    const VkDeviceSize size = memory.memoryHeaps[memory.memoryTypes[type].heapIndex].size;
    if (use == Heap::Use::Tensors) {
      return std::tuple(is_plain, is_local, size, is_mappable == gpu.features().has_unified_memory,
                        is_cached);
    }
    return std::tuple(is_plain, is_mappable, VkDeviceSize{0}, use == Heap::Use::Tables && is_local,
                      is_cached);
  };
  uint32_t best = 0;
  for (uint32_t type = 1; type < memory.memoryTypeCount; ++type) {
    if (merit(type) > merit(best)) best = type;
  }
  return best;
}

}  // namespace

class Heap::Lease {
 public:
  Lease(Heap& heap, std::size_t size)
      : heap_(heap), size_(size), place_(heap.locate(heap.take(size), size)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { heap_.give_back(place_.address, size_, std::move(entries_)); }

  const Place& place() const { return place_; }

 private:
  Heap& heap_;
  std::size_t size_;
  GapEntries entries_ = make_gap_entries();
  Place place_;
};

Heap::Heap(Gpu& gpu, Use use)
    : gpu_(gpu),
      memory_type_(choose_memory_type(gpu, use)),
      smallest_block_(use == Use::Tensors ? 16 << 20 : 1 << 20) {
  const VkPhysicalDeviceMemoryProperties& memory = gpu.adapter().memory;
  const VkMemoryType& type = memory.memoryTypes[memory_type_];
  is_mapped_ = (type.propertyFlags & kMappable) == kMappable &&
               (use != Use::Tensors || gpu.features().has_unified_memory);
  is_host_cached_ = is_mapped_ && (type.propertyFlags & kHostCached) != 0;
  largest_block_ = std::min<uint64_t>(gpu.features().capabilities.max_allocation_bytes + kHeapGranule,
                                      memory.memoryHeaps[type.heapIndex].size) &
                   -kHeapGranule;
}

std::shared_ptr<const Place> Heap::allocate(std::size_t size) {
  if (size > largest_block_ - kHeapGranule) {
    fail_device(
        "vulkan: out of memory for {} bytes, as this device holds at most {} in one piece; use a "
        "smaller model or another device",
        size, largest_block_ - kHeapGranule);
  }
  const auto lease = std::make_shared<Lease>(*this, size);
  return {lease, &lease->place()};
}

Heap::GapEntries Heap::make_gap_entries() {
  return {GapsByAddress{{0, 0}}.extract(0), GapsBySize{{0, 0}}.extract({0, 0})};
}

VkDeviceAddress Heap::take(std::size_t size) {
  const std::size_t taken = in_granules(size);
  const std::scoped_lock lock(mutex_);
  if (gaps_by_size_.lower_bound({taken, 0}) == gaps_by_size_.end()) grow(taken);
  const auto [gap_size, address] = *gaps_by_size_.lower_bound({taken, 0});
  GapEntries entries = remove_gap(address, gap_size);
  if (gap_size > taken) add_gap(address + taken, gap_size - taken, std::move(entries));
  use_.allocated_bytes += size;
  use_.peak_bytes = std::max(use_.peak_bytes, use_.allocated_bytes);
  return address;
}

void Heap::give_back(VkDeviceAddress address, std::size_t size, GapEntries entries) {
  const std::scoped_lock lock(mutex_);
  use_.allocated_bytes -= size;
  // Every block keeps a granule to itself, so gaps that touch are in one block.
  VkDeviceAddress end = address + in_granules(size);
  if (const auto next = gaps_.find(end); next != gaps_.end()) {
    end += next->second;
    remove_gap(next->first, next->second);
  }
  if (auto previous = gaps_.lower_bound(address); previous != gaps_.begin()) {
    --previous;
    if (previous->first + previous->second == address) {
      address = previous->first;
      remove_gap(previous->first, previous->second);
    }
  }
  add_gap(address, end - address, std::move(entries));
}

void Heap::grow(std::size_t needed) {
  constexpr std::size_t kUsualBlock = 256 << 20;
  drop_unused_blocks();  // none of them was large enough
  const std::size_t least = needed + kHeapGranule;
  const std::size_t roomy =
      std::min(std::clamp(use_.reserved_bytes, smallest_block_, kUsualBlock), largest_block_);
  if ((roomy > least && add_block(roomy)) || add_block(least)) return;
  fail_device("vulkan: out of memory for {} bytes, with {} in use; use a smaller model or another device",
              needed, use_.allocated_bytes);
}

bool Heap::add_block(std::size_t size) {
  constexpr std::string_view kDoing = "allocating memory";
  Block block{decltype(Block::memory)(gpu_), create_buffer(gpu_, size), size};
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                  .pNext = &flags,
                                  .allocationSize = requirements_of(gpu_, block.buffer.get()).size,
                                  .memoryTypeIndex = memory_type_};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  const VkResult result = api().AllocateMemory(gpu_.handle(), &info, nullptr, &memory);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) return false;
  check(result, kDoing);
  *block.memory.out() = memory;
  check(api().BindBufferMemory(gpu_.handle(), block.buffer.get(), memory, 0), kDoing);
  if (is_mapped_) {
    void* host = nullptr;
    check(api().MapMemory(gpu_.handle(), memory, 0, VK_WHOLE_SIZE, 0, &host), kDoing);
    block.host = static_cast<std::byte*>(host);
  }
  const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                        .buffer = block.buffer.get()};
  const VkDeviceAddress start = api().GetBufferDeviceAddress(gpu_.handle(), &query);
  GapEntries entries = make_gap_entries();
  blocks_.emplace(start, std::move(block));
  add_gap(in_granules(start), size - kHeapGranule, std::move(entries));
  use_.reserved_bytes += size;
  return true;
}

void Heap::drop_unused_blocks() {
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    const auto gap = gaps_.find(in_granules(block->first));
    if (gap == gaps_.end() || gap->second != block->second.size - kHeapGranule) {
      ++block;
      continue;
    }
    remove_gap(gap->first, gap->second);
    use_.reserved_bytes -= block->second.size;
    block = blocks_.erase(block);
  }
}

void Heap::add_gap(VkDeviceAddress address, std::size_t size, GapEntries entries) {
  entries.by_address.key() = address;
  entries.by_address.mapped() = size;
  entries.by_size.value() = {size, address};
  gaps_.insert(std::move(entries.by_address));
  gaps_by_size_.insert(std::move(entries.by_size));
}

Heap::GapEntries Heap::remove_gap(VkDeviceAddress address, std::size_t size) {
  return {gaps_.extract(address), gaps_by_size_.extract({size, address})};
}

std::optional<Place> Heap::find(VkDeviceAddress address, std::size_t size) const {
  const std::scoped_lock lock(mutex_);
  if (auto found = blocks_.upper_bound(address); found != blocks_.begin()) {
    const Block& block = (--found)->second;
    const VkDeviceSize offset = address - found->first;
    if (offset <= block.size && size <= block.size - offset) {
      return Place{address, block.buffer.get(), offset, is_mapped_ ? block.host + offset : nullptr};
    }
  }
  return std::nullopt;
}

Place Heap::locate(VkDeviceAddress address, std::size_t size) const {
  if (const std::optional<Place> place = find(address, size)) return *place;
  fail(
      "{} bytes at {:#x} are not memory of this Vulkan device; make its tensors with Tensor::empty or "
      "Tensor::to",
      size, address);
}

MemoryUse Heap::use() const {
  const std::scoped_lock lock(mutex_);
  return use_;
}

void Heap::trim() {
  const std::scoped_lock lock(mutex_);
  drop_unused_blocks();
}

}  // namespace ingot::vulkan
