#pragma once

#include <span>

#include "ir/build.h"

// PyTorch's type promotion.
namespace ingot::ops {

/// A tensor, or a number held as a 0-dim int64, float64 or bool, which is a Full if it is known already.
struct Operand {
  ir::Value value;
  bool is_number = false;

  /// Rounds, truncates or wraps.
  ir::Value to(DType dtype) const { return cast(value, dtype); }
  /// The same, but a known scalar that meets half precision keeps the precision of float32.
  ir::Value factor(DType dtype) const;
};

/// 0 for bool, 1 for the integers and 2 for the floats.
int category_of(DType dtype);
DType promote(DType first, DType second);
/// Numbers, and after them 0-dim tensors, count only where they are of a higher category than the rest.
DType promote(std::span<const Operand> operands);
/// The dtype that holds a number taken from a tensor of `dtype`.
DType number_dtype(DType dtype);

}  // namespace ingot::ops
