#pragma once

#include "gpu/writers/pipeline.h"

namespace ingot::gpu {

/// The keys that matter to a tile of queries, so that a prompt pays neither for the rest of its cache nor for
/// what a causal, windowed or padding mask hides. Each is an Int.
class VisibleKeys {
 public:
  /// Each subgroup finds them by itself.
  VisibleKeys(Emitter& emitter, const TilePlace& place, int rows);
  /// From the four of them, in the order below.
  VisibleKeys(Builder& code, Value words);

  /// At least one step of this many keys.
  Steps steps(int keys) const;

  /// No query sees a key outside these. The end is at least 1.
  Value first;
  Value end;
  /// Between these, every query has a bias of 0.
  Value unbiased_first;
  Value unbiased_end;

 private:
  Builder& code_;
};

}  // namespace ingot::gpu
