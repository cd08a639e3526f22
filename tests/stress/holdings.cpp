#include "stress/holdings.h"

#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "core/os.h"
#include "stress/allocations.h"

namespace ingot::testing {
namespace {

constexpr std::int64_t kHeapSlack = 256 << 10;

long count_data_mappings() {
  std::ifstream maps("/proc/self/maps");
  long count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("/tests/data/") != std::string::npos ? 1 : 0;
  return count;
}

}  // namespace

Holdings::Holdings(Device device)
    : allocations(live_allocations()),
      descriptors(std::ssize(os::matching_paths("/proc/self/fd/*"))),
      mappings(count_data_mappings()),
      on_device(device.memory_use()) {
#ifdef NDEBUG
  const struct mallinfo2 heap = ::mallinfo2();
  heap_bytes = static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  resident_bytes = pages * ::sysconf(_SC_PAGESIZE);
#endif
}

bool has_heap_grown(const Holdings& before, Device device) {
  return Holdings(device).heap_bytes - before.heap_bytes > kHeapSlack;
}

void expect_no_growth(const Holdings& before, Device device) {
  const Holdings after(device);
  // An index of what plans share forgets its dead entries only now and then.
  EXPECT_LE(after.allocations, before.allocations + 16);
  EXPECT_EQ(after.descriptors, before.descriptors);
  EXPECT_EQ(after.mappings, before.mappings);
  EXPECT_EQ(after.on_device.allocated_bytes, before.on_device.allocated_bytes);
  EXPECT_LE(after.on_device.reserved_bytes, before.on_device.reserved_bytes);
  EXPECT_LE(after.heap_bytes - before.heap_bytes, kHeapSlack);
  EXPECT_LE(after.resident_bytes - before.resident_bytes, 8 << 20);
  ::testing::Test::RecordProperty("heap_growth", std::to_string(after.heap_bytes - before.heap_bytes));
  ::testing::Test::RecordProperty("resident_growth",
                                  std::to_string(after.resident_bytes - before.resident_bytes));
}

}  // namespace ingot::testing
