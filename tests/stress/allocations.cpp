#include "stress/allocations.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace ingot::testing {
namespace {

std::atomic<long> allocations_made = 0;
std::atomic<long> allocations_freed = 0;
/// Negative when none is to fail.
thread_local long successes_left = -1;

void* try_allocate(std::size_t size, std::align_val_t alignment = {}) {
  if (successes_left >= 0 && successes_left-- == 0) return nullptr;
  void* address = nullptr;
  if (posix_memalign(&address, std::max(static_cast<std::size_t>(alignment), alignof(std::max_align_t)),
                     size) != 0)
    return nullptr;
  ++allocations_made;
  return address;
}

void* or_bad_alloc(void* address) { return address != nullptr ? address : throw std::bad_alloc(); }

void free_allocation(void* address) {
  if (address != nullptr) ++allocations_freed;
  std::free(address);
}

}  // namespace

long allocation_count() { return allocations_made; }
long live_allocations() { return allocations_made - allocations_freed; }

FailingAllocation::FailingAllocation(long successes) { successes_left = successes; }
FailingAllocation::~FailingAllocation() { successes_left = -1; }
bool FailingAllocation::has_failed() const { return successes_left < 0; }

}  // namespace ingot::testing

using ingot::testing::free_allocation;
using ingot::testing::or_bad_alloc;
using ingot::testing::try_allocate;

// Kept out of line, so that the compiler does not pair `new` with `free`.
[[gnu::noinline]] void* operator new(std::size_t size) { return or_bad_alloc(try_allocate(size)); }
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return try_allocate(size);
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  return or_bad_alloc(try_allocate(size, alignment));
}
[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment,
                                     const std::nothrow_t&) noexcept {
  return try_allocate(size, alignment);
}
[[gnu::noinline]] void operator delete(void* address) noexcept { free_allocation(address); }
[[gnu::noinline]] void operator delete(void* address, std::size_t) noexcept { free_allocation(address); }
[[gnu::noinline]] void operator delete(void* address, std::align_val_t) noexcept { free_allocation(address); }
[[gnu::noinline]] void operator delete(void* address, std::size_t, std::align_val_t) noexcept {
  free_allocation(address);
}
