#pragma once

#include <span>

#include "gpu/writers/emitter.h"

namespace ingot::gpu {

/// Threads of a workgroup that work on the same values: `count` of them, `stride` apart. Both are powers of
/// two.
struct LaneSet {
  int threads;
  int count;
  int stride;
};

/// A variable in which each lane holds its share of a reduction.
struct Partial {
  Value variable;
  DType dtype;
  ir::ReduceOp op;

  void fold_in(Builder& code, Value term) const {
    code.assign(variable, combine(code, op, dtype, variable, term));
  }
};

/// Combines the shares in a fixed order, and leaves the totals in every lane, or only in the first. The whole
/// workgroup must get here, once.
void combine_lanes(Emitter& emitter, const LaneSet& lanes, std::span<const Partial> partials,
                   bool first_lane_only = false);

/// Gives each of `lanes` neighbours the total of the shares up to its own, and returns a shared array that
/// has it at the thread's place.
Value scan_lanes(Builder& code, const Partial& own, int lanes, int threads);

}  // namespace ingot::gpu
