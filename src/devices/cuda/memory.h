#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "devices/cuda/driver.h"
#include "gpu/fault.h"
#include "ingot/device.h"

namespace ingot::cuda {

/// One device's memory, and the way to and from it. Every call has finished when it returns.
class Memory {
 public:
  Memory(ContextHandle context, int device, bool has_pools);

  std::shared_ptr<void> allocate(std::size_t size);
  /// A cleared record in host memory that kernels can write.
  std::shared_ptr<gpu::Fault> allocate_fault();
  MemoryUse use();
  void trim();

  void copy(void* destination, const void* source, std::size_t size) const;
  void fill_zero(void* destination, std::size_t size) const;
  /// As `copy`, but large blocks pass through pinned buffers on several threads, which is several times
  /// faster.
  void upload(void* destination, const void* source, std::size_t size);

 private:
  void release(void* address, std::size_t size, bool pooled) noexcept;
  void upload_piece(void* destination, const void* source, std::size_t size);

  ContextHandle context_;
  MemoryPool pool_ = nullptr;
  /// It follows no other, so that allocating never waits for a caller's kernels.
  Stream allocating_stream_ = nullptr;
  std::mutex mutex_;
  MemoryUse use_;
  std::size_t unpooled_bytes_ = 0;
  std::vector<gpu::Fault*> spare_records_;
  std::mutex staging_mutex_;
  std::condition_variable staging_returned_;
  bool has_staging_ = false;
  std::vector<void*> spare_staging_;
};

}  // namespace ingot::cuda
