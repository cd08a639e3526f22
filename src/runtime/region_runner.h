#pragma once

#include <deque>

#include "runtime/runner.h"

namespace ingot::runtime {

/// Drives the loops and branches of a function for one instance of a method. Values stay on the device, and
/// the host waits only for the flags.
class RegionRunner {
 public:
  /// `max_trips` is for all loops of a call together. A rehearsal is to reach every piece: it takes both
  /// sides of a branch, and leaves loops at that limit.
  RegionRunner(Planner& whole, Workspace& workspace, int64_t max_trips, bool is_rehearsal = false);

  /// Runs all but the last piece, and returns the arguments of that.
  std::vector<Tensor> run_up_to_last(std::span<const Tensor> arguments, void* stream, const Launcher& launch);
  /// One for each piece.
  std::deque<Runner>& runners() { return runners_; }
  const std::deque<Runner>& runners() const { return runners_; }

 private:
  struct Call;

  const ops::Function& function_;
  const ops::Regions& outline_;
  Device device_;
  Workspace& workspace_;
  int64_t max_trips_;
  bool is_rehearsal_;
  std::deque<Runner> runners_;
};

}  // namespace ingot::runtime
