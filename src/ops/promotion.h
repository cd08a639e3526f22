#pragma once

#include <span>
#include <utility>

#include "ir/build.h"

// PyTorch's type promotion.
namespace ingot::ops {

/// A tensor, or a number held as a 0-dim int64, float64 or bool, which is a Full if it is known already.
struct Operand {
  ir::Value value;
  bool is_number = false;

  /// Rounds, truncates or wraps.
  ir::Value to(DType dtype) const { return cast(value, dtype); }
};

/// The operands of a product or quotient in `dtype`. As in PyTorch, a number or 0-dim tensor in second place
/// is not rounded to half precision. If only a run can tell its value, both come back as float32.
std::pair<ir::Value, ir::Value> factors(const Operand& a, const Operand& b, DType dtype);
/// Such a second operand alone, as float32 if `dtype` is half precision.
ir::Value wide_factor(const Operand& operand, DType dtype);

/// 0 for bool, 1 for the integers and 2 for the floats.
int category_of(DType dtype);
DType promote(DType first, DType second);
/// Numbers, and after them 0-dim tensors, count only where they are of a higher category than the rest.
DType promote(std::span<const Operand> operands);
/// The dtype that holds a number taken from a tensor of `dtype`.
DType number_dtype(DType dtype);

}  // namespace ingot::ops
