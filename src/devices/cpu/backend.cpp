#include "devices/cpu/backend.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>

#include "core/fail.h"
#include "core/memory_limit.h"
#include "core/os_memory.h"
#include "core/thread_pool.h"
#include "devices/cpu/executable.h"
#include "devices/cpu/simd/simd.h"

namespace ingot::cpu {
namespace {

bool is_huge(std::size_t size) { return size >= os::kHugePageBytes; }

std::align_val_t alignment_for(std::size_t size) {
  return std::align_val_t{is_huge(size) ? os::kHugePageBytes : 64};
}

/// Counts the bytes that are held, and their peak.
class MemoryMeter {
 public:
  void add(std::size_t size) {
    const std::size_t now = held_ += size;
    std::size_t peak = peak_;
    while (peak < now && !peak_.compare_exchange_weak(peak, now)) {
    }
  }
  void remove(std::size_t size) { held_ -= size; }
  MemoryUse read() const { return {held_, peak_, held_}; }

 private:
  std::atomic<std::size_t> held_ = 0;
  std::atomic<std::size_t> peak_ = 0;
};

/// A storage together with the memory it describes.
class HostBlock {
 public:
  HostBlock(Device device, std::size_t size, MemoryMeter& meter)
      : storage_{device,
                 ::operator new(std::max<std::size_t>(size, 1), alignment_for(size), std::nothrow),
                 size,
                 {}},
        meter_(meter) {
    if (storage_.address == nullptr) {
      fail_device("cpu: out of memory for {} bytes; use a smaller model or smaller inputs", size);
    }
    if (is_huge(size)) os::prefer_huge_pages(storage_.address, size);
    meter_.add(size);
  }
  HostBlock(const HostBlock&) = delete;
  HostBlock& operator=(const HostBlock&) = delete;
  ~HostBlock() {
    ::operator delete(storage_.address, alignment_for(storage_.size));
    meter_.remove(storage_.size);
  }

  const Storage& storage() const { return storage_; }

 private:
  Storage storage_;
  MemoryMeter& meter_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    const int threads = ThreadPool::shared().thread_count();
    capabilities_.processor_count = threads;
    capabilities_.has_byte_products = select_simd().bytes.multiply != nullptr;
    description_ = fmt::format("{} thread{}, {}", threads, threads == 1 ? "" : "s", select_simd().name);
  }

  const std::string& name() const override { return name_; }
  const std::string& description() const override { return description_; }
  const Capabilities& capabilities() const override { return capabilities_; }

  std::shared_ptr<const Storage> allocate(std::size_t size) override {
    const std::size_t held = meter_.read().allocated_bytes;
    if (const std::size_t limit = host_memory_limit(); size > limit - std::min(held, limit)) {
      fail_device(
          "cpu: out of memory for {} bytes, with {} in use and a limit of {}; use a smaller model or "
          "smaller inputs, or raise INGOT_MEMORY_LIMIT",
          size, held, limit);
    }
    // The block is the storage's `owner`, so that a copy of the record keeps the memory too.
    const auto block = std::make_shared<const HostBlock>(Device(*this), size, meter_);
    return std::make_shared<const Storage>(Storage{Device(*this), block->storage().address, size, block});
  }
  void upload(void* destination, const void* host_source, std::size_t size) override {
    copy(destination, host_source, size);
  }
  void download(void* host_destination, const void* source, std::size_t size) override {
    copy(host_destination, source, size);
  }
  void copy(void* destination, const void* source, std::size_t size) override {
    if (size != 0) std::memmove(destination, source, size);
  }
  void fill_zero(void* destination, std::size_t size) override {
    if (size != 0) std::memset(destination, 0, size);
  }
  MemoryUse memory_use() const override { return meter_.read(); }
  void empty_cache() override {}

  std::shared_ptr<const CompiledPlan> compile(const schedule::Plan& plan, const PendingConstants& constants,
                                              const CompileOptions& options) override {
    return compile_plan(plan, constants(), options);
  }

 private:
  std::string name_ = "cpu";
  std::string description_;
  Capabilities capabilities_;
  MemoryMeter meter_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  const Backend& backend = open(0);
  return {{backend.name(), true, backend.description()}};
}

Backend& open(int index) {
  if (index != 0) fail_device("there is no device cpu:{}; use \"cpu\"", index);
  // Never destroyed: tensors in other static objects may outlive it.
  static auto* const backend = new CpuBackend;
  return *backend;
}

}  // namespace ingot::cpu
