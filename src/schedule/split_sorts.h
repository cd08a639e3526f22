#pragma once

#include "schedule/draft.h"

namespace ingot::schedule {

/// A Sort whose rows do not fit a GPU's shared memory, and the kernels with which its replacements begin and
/// end.
struct LongSort {
  LongSort(Draft& draft, const DraftKernel& whole);

  DraftKernel& add_kernel(Algorithm algorithm) const;
  /// Sorts each stretch of `length` columns as a row of its own. It has no stores yet. The last stretch is
  /// filled up with keys that stay behind the row's own.
  DraftKernel& sort_stretches(int64_t length) const;
  /// Does the stores of the whole sort, for the element that ends up at `rank`.
  void store_results(DraftKernel& kernel, const Index& row, const Index& rank, ExprId order, ExprId column,
                     ExprId mask) const;

  Draft& draft;
  const DraftKernel& whole;
  Size rows;
  Size columns;
  DType key_dtype;
  DType order_dtype;
  DType column_dtype;
  /// Only so many columns of the result are read.
  int64_t wanted;
};

/// Sorts runs of `run_length`, and merges them.
void split_by_merging(const LongSort& sort, int64_t run_length);

inline constexpr int kMostBitsOfDigit = 8;
/// Sorts by one digit of `bits` after another, from the lowest.
void split_by_digits(const LongSort& sort, OrderBits bits, int64_t tile_length);

}  // namespace ingot::schedule
