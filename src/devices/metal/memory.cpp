#include "devices/metal/memory.h"

#include <bit>

#include "core/backend.h"
#include "core/fail.h"
#include "core/os_memory.h"

namespace ingot::metal {

/// Keeps a buffer alive and findable.
class Memory::Registration {
 public:
  static std::shared_ptr<const Buffer> make(Memory& memory, Owned buffer, std::size_t counted_bytes,
                                            std::shared_ptr<const void> mapping = {}) {
    const auto registration =
        std::make_shared<Registration>(memory, std::move(buffer), counted_bytes, std::move(mapping));
    return {registration, &registration->entry_->second};
  }

  Registration(Memory& memory, Owned buffer, std::size_t counted_bytes, std::shared_ptr<const void> mapping)
      : memory_(memory),
        mapping_(std::move(mapping)),
        buffer_(std::move(buffer)),
        counted_bytes_(counted_bytes) {
    const Buffer entry{buffer_.get(), mtl::buffer::kGpuAddress(buffer_),
                       static_cast<std::byte*>(mtl::buffer::kContents(buffer_)),
                       mtl::buffer::kLength(buffer_)};
    const std::scoped_lock lock(memory.mutex_);
    entry_ = memory.by_address_.emplace(entry.address, entry);
    MemoryUse& use = memory.use_;
    use.reserved_bytes = use.allocated_bytes += counted_bytes;
    use.peak_bytes = std::max(use.peak_bytes, use.allocated_bytes);
  }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() {
    const std::scoped_lock lock(memory_.mutex_);
    memory_.by_address_.erase(entry_);
    memory_.use_.reserved_bytes = memory_.use_.allocated_bytes -= counted_bytes_;
  }

 private:
  Memory& memory_;
  /// Before the buffer, so that it goes after.
  std::shared_ptr<const void> mapping_;
  Owned buffer_;
  std::size_t counted_bytes_;
  std::multimap<std::uint64_t, Buffer>::iterator entry_;
};

std::shared_ptr<const Buffer> Memory::allocate(std::size_t size) {
  const AutoreleasePool pool;
  // Metal's validation aborts on a length of 0, and on one past the limit.
  if (const UInteger longest = mtl::device::kLongestBuffer(device_); size > longest - kBindingAlignment) {
    fail_device(
        "metal: out of memory for {} bytes, as this device holds at most {} in one piece; use a smaller "
        "model or another device",
        size, longest - kBindingAlignment);
  }
  const std::size_t length = (std::max<std::size_t>(size, 1) + kBindingAlignment - 1) & -kBindingAlignment;
  Owned buffer = adopt(mtl::device::kNewBuffer(device_, length, mtl::ResourceOptions::StorageModeShared));
  if (!buffer)
    fail_device("metal: out of memory for {} bytes, with {} in use; use a smaller model", size,
                use().allocated_bytes);
  return Registration::make(*this, std::move(buffer), size);
}

std::shared_ptr<const Buffer> Memory::view(std::span<const std::byte> bytes,
                                           std::shared_ptr<const void> mapping) {
  const AutoreleasePool pool;
  const std::size_t page = os::page_size();
  const std::size_t lead = std::bit_cast<std::uintptr_t>(bytes.data()) % page;
  const std::size_t length = (lead + bytes.size() + page - 1) / page * page;
  if (length > mtl::device::kLongestBuffer(device_)) return nullptr;
  Owned buffer = adopt(mtl::device::kNewBufferOver(device_, bytes.data() - lead, length,
                                                   mtl::ResourceOptions::StorageModeShared, nullptr));
  return buffer ? Registration::make(*this, std::move(buffer), 0, std::move(mapping)) : nullptr;
}

std::shared_ptr<const Buffer> Memory::borrow(Id buffer) {
  const AutoreleasePool pool;
  if (!ns::object::kRespondsTo(buffer, mtl::buffer::kContents.selector())) fail("that is not an MTLBuffer");
  require_same_device(device_, mtl::resource::kDevice(buffer), "buffer");
  if (mtl::resource::kStorageMode(buffer) != mtl::StorageMode::Shared)
    fail("the buffer is not in shared memory; make it with MTLResourceStorageModeShared");
  return Registration::make(*this, retain(buffer), 0);
}

Buffer Memory::holding(std::uint64_t address, std::size_t size) const {
  const std::scoped_lock lock(mutex_);
  for (auto entry = std::make_reverse_iterator(by_address_.upper_bound(address)); entry != by_address_.rend();
       ++entry) {
    const Buffer& buffer = entry->second;
    const std::uint64_t offset = address - buffer.address;
    if (offset <= buffer.size && size <= buffer.size - offset) return buffer;
  }
  fail(
      "{} bytes at {:#x} are not memory of this Metal device; make its tensors with Tensor::empty, "
      "Tensor::to or metal::wrap",
      size, address);
}

std::byte* Memory::on_host(const void* address, std::size_t size) const {
  const auto number = std::bit_cast<std::uint64_t>(address);
  const Buffer buffer = holding(number, size);
  return buffer.host + (number - buffer.address);
}

MemoryUse Memory::use() const {
  const std::scoped_lock lock(mutex_);
  return use_;
}

void require_same_device(Id device, Id other, const char* what) {
  if (mtl::device::kRegistryId(device) != mtl::device::kRegistryId(other))
    fail("the {} belongs to another GPU than the system's default one", what);
}

}  // namespace ingot::metal
