#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "core/digest.h"

// Chooses among the variants of a plan's kernels by timing the whole plan. A kernel timed alone would find
// its weights in the cache and no neighbour to overlap with, and the wrong variant would often win.
namespace ingot::codegen {

/// Launches that have the same text, and so take the same variant.
struct TuningGroup {
  /// Stands for the kernel, the device and the compiler.
  Digest key;
  std::vector<std::string> variant_names;
};

/// One variant of one group.
struct Trial {
  std::size_t group;
  std::size_t variant;
};

class TuningTarget {
 public:
  using Deadline = std::chrono::steady_clock::time_point;
  virtual ~TuningTarget() = default;
  /// Compiles trials in about this order until the deadline, and says which are ready.
  virtual std::vector<bool> prepare(const std::vector<Trial>& trials, Deadline deadline) = 0;
  /// Builds the plan with one variant per group, and returns a function that runs it once on scratch data and
  /// gives the microseconds it took.
  virtual std::function<double()> assemble(const std::vector<std::size_t>& choices) = 0;
};

/// The variant for each group: the one in the disk cache, or else the fastest found within
/// INGOT_TUNING_SECONDS, which is then kept there. With no time, the first. INGOT_VARIANT=n takes the
/// n-th of each instead, so that tests can reach them all.
std::vector<std::size_t> choose_variants(const std::vector<TuningGroup>& groups, TuningTarget& target);

}  // namespace ingot::codegen
