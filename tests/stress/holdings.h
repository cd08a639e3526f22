#pragma once

#include <cstdint>

#include "ingot/device.h"

namespace ingot::testing {

/// What the process holds at one moment.
struct Holdings {
  explicit Holdings(Device device);

  long allocations;  // by operator new
  long descriptors;
  /// Of the files under tests/data.
  long mappings;
  /// These two take in the drivers, and are 0 in the sanitized builds, which hold on to what is freed.
  std::int64_t heap_bytes = 0;
  std::int64_t resident_bytes = 0;
  MemoryUse on_device;
};

/// Ingot's own holdings must be no larger than `before`. Those of the process as a whole get some slack.
void expect_no_growth(const Holdings& before, Device device);
bool has_heap_grown(const Holdings& before, Device device);

}  // namespace ingot::testing
