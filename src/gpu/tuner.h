#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/digest.h"

// Chooses among the variants of a plan's kernels by timing a stretch of the plan round each. A kernel timed
// alone would find its weights in the cache and no neighbour to overlap with, and the wrong variant would
// often win.
namespace ingot::gpu {

/// Launches that follow each other.
struct Stretch {
  std::size_t first = 0;
  std::size_t count = SIZE_MAX;
  auto operator<=>(const Stretch&) const = default;  // NOLINT(modernize-use-nullptr): clang 14 errs
};

/// Launches that take the same variant.
struct TuningGroup {
  /// Stands for the kernel, the device and the compiler.
  Digest key;
  std::vector<std::string> variant_names;
  Stretch stretch;
  /// A rough estimate of the time of all its launches.
  double seconds = 0;
};

/// One variant of one group.
struct Trial {
  std::size_t group;
  std::size_t variant;
};

/// A variant for each group.
using Choices = std::vector<std::size_t>;

class TuningTarget {
 public:
  enum class Readiness : std::uint8_t { Ready, Refused, Late };
  virtual ~TuningTarget() = default;
  /// Loads the choices, and replaces those that the device refuses, at need by one past the group's names.
  virtual void settle(Choices& choices) = 0;
  /// Must precede `prepare`.
  virtual void write(std::vector<Trial> trials) = 0;
  /// Loads trials in about this order until the deadline. Several threads may do so, each for its own trials,
  /// while another assembles.
  virtual std::vector<Readiness> prepare(const std::vector<Trial>& trials,
                                         std::chrono::steady_clock::time_point deadline) = 0;
  /// Builds the plan from loaded variants, and returns a function that runs a stretch of it once on scratch
  /// data and gives the microseconds it took. The whole plan must run first.
  virtual std::function<double()> assemble(const Choices& choices, Stretch stretch) = 0;
};

/// The variants in the disk cache, or else the fastest found within INGOT_TUNING_SECONDS. Only what was
/// measured is kept there: a group that got no turn is tuned by the next run, and one that got only some by
/// the next run that is given more time.
Choices tune(const std::vector<TuningGroup>& groups, TuningTarget& target, bool has_no_budget = false);

/// With INGOT_VARIANT=n every group takes its n-th variant, so that tests can reach them all.
std::optional<unsigned> forced_variant();

}  // namespace ingot::gpu
