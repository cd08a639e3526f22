#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "devices/metal/api.h"
#include "ingot/device.h"

namespace ingot::metal {

/// An MTLBuffer in shared memory, as kernels and the host each name it.
struct Buffer {
  Id handle;
  std::uint64_t address;
  std::byte* host;
  std::size_t size;
};

/// One device's buffers. Kernels reach them by address, and this finds the buffer behind one. Safe to use
/// from any thread.
class Memory {
 public:
  explicit Memory(Id device) : device_(device) {}

  std::shared_ptr<const Buffer> allocate(std::size_t size);
  /// Over the pages of a mapped file that hold these bytes. Null if Metal does not take them.
  std::shared_ptr<const Buffer> view(std::span<const std::byte> bytes, std::shared_ptr<const void> mapping);
  /// Retains an application's buffer.
  std::shared_ptr<const Buffer> borrow(Id buffer);

  /// Throws unless one buffer has all the bytes.
  Buffer holding(std::uint64_t address, std::size_t size) const;
  std::byte* on_host(const void* address, std::size_t size) const;
  MemoryUse use() const;

 private:
  class Registration;

  Id device_;
  mutable std::mutex mutex_;
  /// An application's buffers may overlap.
  std::multimap<std::uint64_t, Buffer> by_address_;
  MemoryUse use_;
};

/// Throws unless an application's buffer or queue belongs to `device`.
void require_same_device(Id device, Id other, const char* what);

}  // namespace ingot::metal
