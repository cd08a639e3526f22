// This program replaces operator new, to count allocations and to make one fail.
#pragma once

#include <cstdint>

namespace ingot::testing {

/// How many there have been.
long allocation_count();
/// How many have not been freed.
long live_allocations();

/// While it lives, one allocation of this thread fails: the one after `successes` others.
class FailingAllocation {
 public:
  explicit FailingAllocation(long successes);
  FailingAllocation(const FailingAllocation&) = delete;
  FailingAllocation& operator=(const FailingAllocation&) = delete;
  ~FailingAllocation();

  bool has_failed() const;
};

}  // namespace ingot::testing
