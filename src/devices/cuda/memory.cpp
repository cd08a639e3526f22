#include "devices/cuda/memory.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/fail.h"
#include "core/in_parallel.h"

namespace ingot::cuda {
namespace {

/// The pool packs small blocks and keeps them for reuse; larger ones come faster straight from the driver.
constexpr std::size_t kLargestPooled = std::size_t{16} << 20;
constexpr std::size_t kStagingChunk = std::size_t{1} << 20;
constexpr int kStagingBuffers = 16;
constexpr std::size_t kPageBytes = 4096;
constexpr unsigned kMappedIntoDevice = 2;
constexpr unsigned kNonBlockingStream = 1;

}  // namespace

Memory::Memory(ContextHandle context, int device, bool has_pools) : context_(context) {
  if (!has_pools) return;
  const ContextScope scope(context_);
  check(driver().create_stream(&allocating_stream_, kNonBlockingStream), "create a stream");
  const PoolProperties properties{.device = device};
  check(driver().create_pool(&pool_, &properties), "create a memory pool");
  std::uint64_t keep_everything = ~std::uint64_t{0};
  check(driver().set_pool_attribute(pool_, PoolAttribute::ReleaseThreshold, &keep_everything),
        "set up a memory pool");
}

std::shared_ptr<void> Memory::allocate(std::size_t size) {
  const ContextScope scope(context_);
  const bool pooled = pool_ != nullptr && size <= kLargestPooled;
  const std::size_t taken = std::max<std::size_t>(size, 1);
  void* address = nullptr;
  const auto attempt = [&] {
    return pooled ? driver().allocate_from_pool(&address, taken, pool_, allocating_stream_)
                  : driver().allocate(&address, taken);
  };
  Status status = attempt();
  if (status == kOutOfMemory) {
    trim();
    status = attempt();
  }
  if (status == kOutOfMemory) {
    fail_device("the GPU is out of memory: {} more bytes were needed, and Ingot holds {}", size,
                use().allocated_bytes);
  }
  check(status, "allocate memory");
  {
    const std::lock_guard lock(mutex_);
    use_.allocated_bytes += size;
    use_.peak_bytes = std::max(use_.peak_bytes, use_.allocated_bytes);
    if (!pooled) unpooled_bytes_ += size;
  }
  std::shared_ptr<void> block(address,
                              [this, size, pooled](void* released) { release(released, size, pooled); });
  if (pooled) check(driver().synchronize(allocating_stream_), "allocate memory");
  return block;
}

void Memory::release(void* address, std::size_t size, bool pooled) noexcept {
  // These fail only if the device is lost or the process is ending, and then the memory is gone anyway.
  const ContextScope scope(context_);
  pooled ? driver().free_to_pool(address, thread_stream()) : driver().free(address);
  const std::lock_guard lock(mutex_);
  use_.allocated_bytes -= size;
  if (!pooled) unpooled_bytes_ -= size;
}

std::shared_ptr<gpu::Fault> Memory::allocate_fault() {
  std::unique_lock lock(mutex_);
  if (spare_records_.empty()) {
    const ContextScope scope(context_);
    void* page = nullptr;
    // Room for all records ever made, so that giving one back cannot fail.
    spare_records_.reserve(spare_records_.capacity() + kPageBytes / sizeof(gpu::Fault));
    check(driver().allocate_pinned(&page, kPageBytes, kMappedIntoDevice), "allocate pinned memory");
    for (gpu::Fault& record : std::span(static_cast<gpu::Fault*>(page), kPageBytes / sizeof(gpu::Fault)))
      spare_records_.push_back(&record);
  }
  gpu::Fault* record = spare_records_.back();
  spare_records_.pop_back();
  lock.unlock();
  *record = {};
  return {record, [this](gpu::Fault* released) {
            const std::lock_guard guard(mutex_);
            spare_records_.push_back(released);
          }};
}

MemoryUse Memory::use() {
  std::uint64_t pool_bytes = 0;
  if (pool_ != nullptr)
    check(driver().get_pool_attribute(pool_, PoolAttribute::ReservedBytes, &pool_bytes),
          "query a memory pool");
  const std::lock_guard lock(mutex_);
  use_.reserved_bytes = pool_bytes + unpooled_bytes_;
  return use_;
}

void Memory::trim() {
  if (pool_ == nullptr) return;
  const ContextScope scope(context_);
  check(driver().synchronize(thread_stream()), "free memory");
  check(driver().trim_pool(pool_, 0), "free memory");
}

void Memory::copy(void* destination, const void* source, std::size_t size) const {
  if (size == 0) return;
  const ContextScope scope(context_);
  check(driver().copy(destination, source, size, thread_stream()), "copy memory");
  check(driver().synchronize(thread_stream()), "copy memory");
}

void Memory::fill_zero(void* destination, std::size_t size) const {
  if (size == 0) return;
  const ContextScope scope(context_);
  check(driver().fill(destination, 0, size, thread_stream()), "clear memory");
  check(driver().synchronize(thread_stream()), "clear memory");
}

void Memory::upload_piece(void* destination, const void* source, std::size_t size) {
  std::unique_lock lock(staging_mutex_);
  if (!has_staging_) {
    const ContextScope scope(context_);
    void* block = nullptr;
    spare_staging_.reserve(kStagingBuffers);
    check(driver().allocate_pinned(&block, kStagingBuffers * kStagingChunk, 0), "allocate pinned memory");
    for (int i = 0; i < kStagingBuffers; ++i)
      spare_staging_.push_back(static_cast<std::byte*>(block) + i * kStagingChunk);
    has_staging_ = true;
  }
  staging_returned_.wait(lock, [&] { return !spare_staging_.empty(); });
  const auto give_back = [this](void* returned) {
    const std::lock_guard guard(staging_mutex_);
    spare_staging_.push_back(returned);
    staging_returned_.notify_one();
  };
  const std::unique_ptr<void, decltype(give_back)> buffer(spare_staging_.back(), give_back);
  spare_staging_.pop_back();
  lock.unlock();
  std::memcpy(buffer.get(), source, size);
  copy(destination, buffer.get(), size);
}

void Memory::upload(void* destination, const void* source, std::size_t size) {
  if (size <= kStagingChunk) return copy(destination, source, size);
  const std::size_t chunk = std::clamp(size / kStagingBuffers / kPageBytes * kPageBytes + kPageBytes,
                                       kStagingChunk / 4, kStagingChunk);
  in_parallel(ThreadPool::shared(), (size + chunk - 1) / chunk, [&](std::size_t piece, int /*worker*/) {
    const std::size_t start = piece * chunk;
    upload_piece(static_cast<std::byte*>(destination) + start, static_cast<const std::byte*>(source) + start,
                 std::min(chunk, size - start));
  });
}

}  // namespace ingot::cuda
