#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "ir/element_op.h"

// The element operations on one value of a working type. With a constant `op` each folds to its one case.
namespace ingot::cpu {

template <class T>
[[gnu::always_inline]] inline T apply_to_floats(ir::ElementOp op, T a, T b) {
  using ir::ElementOp;
  switch (op) {
    case ElementOp::Neg: return -a;
    case ElementOp::Abs: return std::fabs(a);
    case ElementOp::Floor: return std::floor(a);
    case ElementOp::Ceil: return std::ceil(a);
    case ElementOp::Trunc: return std::trunc(a);
    case ElementOp::Round: return std::nearbyint(a);
    case ElementOp::Sqrt: return std::sqrt(a);
    case ElementOp::Rsqrt: return 1 / std::sqrt(a);
    case ElementOp::Exp: return std::exp(a);
    case ElementOp::Expm1: return std::expm1(a);
    case ElementOp::Log: return std::log(a);
    case ElementOp::Log1p: return std::log1p(a);
    case ElementOp::Sin: return std::sin(a);
    case ElementOp::Cos: return std::cos(a);
    case ElementOp::Tan: return std::tan(a);
    case ElementOp::Asin: return std::asin(a);
    case ElementOp::Acos: return std::acos(a);
    case ElementOp::Atan: return std::atan(a);
    case ElementOp::Sinh: return std::sinh(a);
    case ElementOp::Cosh: return std::cosh(a);
    case ElementOp::Tanh: return std::tanh(a);
    case ElementOp::Asinh: return std::asinh(a);
    case ElementOp::Acosh: return std::acosh(a);
    case ElementOp::Atanh: return std::atanh(a);
    case ElementOp::Erf: return std::erf(a);
    case ElementOp::Sigmoid: return 1 / (1 + std::exp(-a));
    case ElementOp::Pow: return std::pow(a, b);
    case ElementOp::Atan2: return std::atan2(a, b);
    case ElementOp::CopySign: return std::copysign(a, b);
    case ElementOp::Add: return a + b;
    case ElementOp::Sub: return a - b;
    case ElementOp::Mul: return a * b;
    case ElementOp::Div: return a / b;
    case ElementOp::Rem: return std::fmod(a, b);
    case ElementOp::Min: return std::isnan(b) ? b : std::min(a, b);
    default: return std::isnan(b) ? b : std::max(a, b);
  }
}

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
    return apply_to_floats(op, a, b);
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
