#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "ir/float_ops.h"

// The element operations on one value of a working type. With a constant `op` each folds to its one case.
namespace ingot::cpu {

template <class T>
[[gnu::always_inline]] inline T apply_to_integers(ir::ElementOp op, T a, T b) {
  using ir::ElementOp;
  using Bits = std::make_unsigned_t<T>;  // where overflow wraps
  constexpr Bits kWidth = std::numeric_limits<Bits>::digits;
  const auto left = static_cast<Bits>(a);
  const auto right = static_cast<Bits>(b);
  switch (op) {
    case ElementOp::Neg: return static_cast<T>(-left);
    case ElementOp::Abs: return a < 0 ? static_cast<T>(-left) : a;
    case ElementOp::Not: return ~a;
    case ElementOp::Add: return static_cast<T>(left + right);
    case ElementOp::Sub: return static_cast<T>(left - right);
    case ElementOp::Mul: return static_cast<T>(left * right);
    case ElementOp::Div:
      if (b == -1) return static_cast<T>(-left);
      return b == 0 ? 0 : a / b;
    case ElementOp::Rem: return b == 0 || b == -1 ? 0 : a % b;
    case ElementOp::Min: return std::min(a, b);
    case ElementOp::Max: return std::max(a, b);
    case ElementOp::And: return a & b;
    case ElementOp::Or: return a | b;
    case ElementOp::Xor: return a ^ b;
    case ElementOp::ShiftLeft: return right < kWidth ? static_cast<T>(left << right) : 0;
    default: return a >> std::min<Bits>(right, kWidth - 1);
  }
}

/// For all but the comparisons and Select. A unary operation ignores `b`.
template <class T>
[[gnu::always_inline]] inline T apply_to_scalars(ir::ElementOp op, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return ir::apply_to_floats(op, a, b);
  } else {
    return apply_to_integers(op, a, b);
  }
}

/// As Scalar::cast.
template <class To, class From>
To convert_scalar(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    const bool fits = value >= From(-0x1p63) && value < From(0x1p63);
    return static_cast<To>(fits ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

/// Calls `visit` with the operation that does `op`, as a std::integral_constant. It suits bools too.
template <class Visit>
decltype(auto) visit_combiner(ir::ReduceOp op, const Visit& visit) {
  using ir::ElementOp;
  switch (op) {
    case ir::ReduceOp::Sum: return visit(std::integral_constant<ElementOp, ElementOp::Add>());
    case ir::ReduceOp::Product: return visit(std::integral_constant<ElementOp, ElementOp::Mul>());
    case ir::ReduceOp::Min: return visit(std::integral_constant<ElementOp, ElementOp::Min>());
    default: return visit(std::integral_constant<ElementOp, ElementOp::Max>());
  }
}

/// Bools must stay 0 or 1, so their sum is their maximum.
constexpr ir::ReduceOp reduction_for(ir::ReduceOp op, DType dtype) {
  return dtype == DType::Bool && op == ir::ReduceOp::Sum ? ir::ReduceOp::Max : op;
}

}  // namespace ingot::cpu
