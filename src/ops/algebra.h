#pragma once

#include <concepts>
#include <limits>
#include <optional>
#include <vector>

#include "ir/build.h"

// Arithmetic on values, so that an operator reads like its formula. Nothing here promotes dtypes.
namespace ingot::ops {

using ir::ElementOp;
using ir::ReduceOp;
using ir::Value;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A value, or a number that takes the type of the value it meets.
class Term {
 public:
  Term(Value value) : value_(value) {}  // NOLINT(google-explicit-constructor)
  template <std::convertible_to<Scalar> Number>
  Term(Number number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  template <std::same_as<Size> Number>
  Term(Number size) : size_(size) {}  // NOLINT(google-explicit-constructor)

  Value beside(Value other) const {
    return value_ ? *value_ : size_ ? full_like(other, *size_) : full_like(other, number_);
  }
  /// At least one of the two must be a value.
  Value beside(const Term& other) const { return value_ ? *value_ : beside(other.value_.value()); }

 private:
  std::optional<Value> value_;
  std::optional<Size> size_;
  Scalar number_;
};

Value unary(ElementOp op, Value x);
Value binary(ElementOp op, Value a, Value b);

inline Value operator-(Scalar a, Value b) { return full_like(b, a) - b; }
template <std::same_as<Size> Number>
Value operator-(Number a, Value b) {
  return full_like(b, a) - b;
}
inline Value operator/(Scalar a, Value b) { return full_like(b, a) / b; }
inline Value operator%(Value a, Term b) { return binary(ElementOp::Rem, a, b.beside(a)); }
inline Value operator~(Value x) { return unary(ElementOp::Not, x); }
inline Value operator&(Value a, Term b) { return binary(ElementOp::And, a, b.beside(a)); }
inline Value operator|(Value a, Term b) { return binary(ElementOp::Or, a, b.beside(a)); }
inline Value operator^(Value a, Term b) { return binary(ElementOp::Xor, a, b.beside(a)); }
inline Value operator<<(Value a, Term b) { return binary(ElementOp::ShiftLeft, a, b.beside(a)); }
inline Value operator>>(Value a, Term b) { return binary(ElementOp::ShiftRight, a, b.beside(a)); }
inline Value operator<(Value a, Term b) { return binary(ElementOp::Lt, a, b.beside(a)); }
inline Value operator<=(Value a, Term b) { return binary(ElementOp::Le, a, b.beside(a)); }
inline Value operator>(Value a, Term b) { return binary(ElementOp::Lt, b.beside(a), a); }
inline Value operator>=(Value a, Term b) { return binary(ElementOp::Le, b.beside(a), a); }
inline Value equal(Value a, Term b) { return binary(ElementOp::Eq, a, b.beside(a)); }
inline Value differs(Value a, Term b) { return binary(ElementOp::Ne, a, b.beside(a)); }
inline Value power(Value a, Term b) { return binary(ElementOp::Pow, a, b.beside(a)); }

inline Value floor(Value x) { return unary(ElementOp::Floor, x); }
inline Value round(Value x) { return unary(ElementOp::Round, x); }
inline Value sqrt(Value x) { return unary(ElementOp::Sqrt, x); }
inline Value rsqrt(Value x) { return unary(ElementOp::Rsqrt, x); }
inline Value exp(Value x) { return unary(ElementOp::Exp, x); }
inline Value log(Value x) { return unary(ElementOp::Log, x); }
inline Value log1p(Value x) { return unary(ElementOp::Log1p, x); }
inline Value tanh(Value x) { return unary(ElementOp::Tanh, x); }
inline Value sigmoid(Value x) { return unary(ElementOp::Sigmoid, x); }

// These take bool as well.
Value abs(Value x);
Value minimum(Value a, Term b);
Value maximum(Value a, Term b);
Value is_nan(Value x);
Value is_infinite(Value x);

Value where(Value condition, Term if_true, Term if_false);
inline Value clamp(Value x, Term low, Term high) { return minimum(maximum(x, low), high); }
/// Python's `//` and `%`, for integers and floats.
Value floor_divide(Value a, Value b);
Value floor_modulo(Value a, Value b);
/// `x * factor` and `x + offset`, which add no node for a factor of 1 or an offset of 0.
Value scaled(Value x, Term factor);
Value shifted(Value x, Term offset);

double smallest_normal(DType dtype);

inline Value as_bool(Value x) { return cast(x, DType::Bool); }
/// Float32 for half precision, in which a formula of several steps would round too often.
inline DType widened(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }
inline Value widened(Value x) { return cast(x, widened(x.dtype())); }

}  // namespace ingot::ops
