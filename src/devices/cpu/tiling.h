#pragma once

#include <vector>

#include "devices/cpu/digits.h"
#include "devices/cpu/vm/machine.h"

namespace ingot::cpu {

/// A Map or Reduce kernel over the digits of its row and column.
struct DigitKernel {
  explicit DigitKernel(const schedule::Kernel& kernel);

  schedule::Body body;
  std::vector<schedule::Store> stores;
  std::vector<Digit> digits;
  std::uint32_t column_variables = 0;
};

/// The two digits, and the sizes, of the tile with the least estimated time for an element.
TileAxes choose_tile(const DigitKernel& kernel, const Simd& simd);

/// Whether reductions should add up the tiles of all trips before they fold short lanes.
bool folds_late(const DigitKernel& kernel, const TileAxes& axes);

/// The size that cuts `extent` into the fewest nearly equal parts of at most `limit`, which `unit` divides.
constexpr int64_t even_part(int64_t extent, int64_t limit, int64_t unit = 1) {
  return extent <= limit ? extent : round_up(ceil_div(extent, ceil_div(extent, limit)), unit);
}

/// Loops over digits that step a tile at a time along its axes.
class LoopNest {
 public:
  /// The last digit is the innermost.
  LoopNest(const std::vector<Digit>& digits, const TileAxes& axes);

  int64_t trip_count() const { return trip_count_; }
  void seek(Machine& machine, int64_t trip) const;
  /// After the last trip comes the first.
  void advance(Machine& machine) const {
    for (const Loop& loop : loops_) {
      const int64_t next = machine.get(loop.variable) + loop.step;
      loop.move(machine, next < loop.extent ? next : 0);
      if (next < loop.extent) return;
    }
  }

 private:
  struct Loop {
    int variable;
    int64_t extent;
    int64_t step;
    void move(Machine& machine, int64_t value) const {
      machine.set(variable, value, extent - value < step ? extent - value : step);
    }
  };
  std::vector<Loop> loops_;  // innermost first
  int64_t trip_count_ = 1;
};

}  // namespace ingot::cpu
