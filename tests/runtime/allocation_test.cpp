#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "support/corpus.h"

namespace {

std::atomic<long> allocation_count = 0;

void* counted_allocation(std::size_t size, std::size_t alignment) {
  ++allocation_count;
  void* address = nullptr;
  if (posix_memalign(&address, std::max(alignment, alignof(std::max_align_t)), size) != 0)
    throw std::bad_alloc();
  return address;
}

}  // namespace

// Kept out of line, so that the compiler does not pair `new` with `free`.
[[gnu::noinline]] void* operator new(std::size_t size) { return counted_allocation(size, 1); }
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  ++allocation_count;
  return std::malloc(size);
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return counted_allocation(size, static_cast<std::size_t>(alignment));
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment,
                                     const std::nothrow_t&) noexcept {
  try {
    return counted_allocation(size, static_cast<std::size_t>(alignment));
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}
[[gnu::noinline]] void operator delete(void* address) noexcept { std::free(address); }
[[gnu::noinline]] void operator delete(void* address, std::size_t) noexcept { std::free(address); }
[[gnu::noinline]] void operator delete(void* address, std::align_val_t) noexcept { std::free(address); }
[[gnu::noinline]] void operator delete(void* address, std::size_t, std::align_val_t) noexcept {
  std::free(address);
}

namespace ingot::testing {
namespace {

void expect_no_allocation_when_warm(Device device) {
  for (const char* name :
       {"mps/llama_kv_cache_fp16", "mps/v1.4.1_cnn", "plain/dynamic_shapes", "current/shape_from_data"}) {
    const ProgramCase test = frozen_case(name);
    const long at_start = allocation_count;
    Method method = Program::load(test.model(), {.device = device}).method();
    const std::vector<Tensor> inputs = test.inputs();
    std::vector<Tensor> outputs;
    method.run(inputs, outputs);

    const long when_warm = allocation_count;
    const std::size_t device_bytes = device.memory_use().allocated_bytes;
    method.run(inputs, outputs);
    EXPECT_EQ(allocation_count - when_warm, 0) << name;
    EXPECT_EQ(device.memory_use().allocated_bytes, device_bytes) << name;
    EXPECT_GT(when_warm, at_start);
  }
}

TEST(WarmCall, AllocatesNothingOnTheCpu) { expect_no_allocation_when_warm(Device::cpu()); }

TEST(WarmCall, AllocatesNothingOnCuda) {
  for (const DeviceInfo& info : Device::list()) {
    if (info.available && info.name.starts_with("cuda"))
      return expect_no_allocation_when_warm(Device::open(info.name));
  }
  GTEST_SKIP() << "no cuda device";
}

}  // namespace
}  // namespace ingot::testing
