#include "ops/algebra.h"

namespace ingot::ops {
namespace {

bool is_uniformly(Value x, double number) {
  const auto value = uniform_value(x);
  return value && value->to_double() == number;
}

/// Where truncating division left `remainder`, and so rounded upwards.
Value quotient_was_rounded_up(Value remainder, Value divisor) {
  return differs(remainder, 0) & differs(remainder < 0, divisor < 0);
}

/// Python's `//` of two sizes. The general formula would leave a guard on whether there is a remainder.
std::optional<Value> size_quotient(Value a, Value b) {
  const std::optional<Size> dividend = uniform_size(a);
  const std::optional<Size> divisor = uniform_size(b);
  if (!dividend || !divisor || Size::are_constant(*dividend, *divisor) || *divisor < 1) return std::nullopt;
  return full_of_size(*a.graph, {DType::Int64, ir::broadcast_shapes(a.shape(), b.shape())},
                      floor_div(*dividend, *divisor));
}

}  // namespace

Value unary(ElementOp op, Value x) { return apply(op, {x}); }

Value binary(ElementOp op, Value a, Value b) { return apply(op, {a, b}); }

Value abs(Value x) { return x.dtype() == DType::Bool ? x : unary(ElementOp::Abs, x); }

Value minimum(Value a, Term b) { return binary(combiner_of(ReduceOp::Min, a.dtype()), a, b.beside(a)); }

Value maximum(Value a, Term b) { return binary(combiner_of(ReduceOp::Max, a.dtype()), a, b.beside(a)); }

Value is_nan(Value x) {
  return is_float(x.dtype()) ? differs(x, x) : full(*x.graph, {DType::Bool, x.shape()}, 0);
}

Value is_infinite(Value x) { return is_float(x.dtype()) ? equal(abs(x), kInfinity) : is_nan(x); }

Value where(Value condition, Term if_true, Term if_false) {
  const Value first = if_true.beside(if_false);
  return ir::select(condition, first, if_false.beside(first));
}

double smallest_normal(DType dtype) {
  if (dtype == DType::Float16) return 0x1p-14;
  return dtype == DType::Float64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
}

Value floor_divide(Value a, Value b) {
  if (const std::optional<Value> quotient = size_quotient(a, b)) return *quotient;
  const Value remainder = a % b;
  const Value correction = cast(quotient_was_rounded_up(remainder, b), a.dtype());
  if (!is_float(a.dtype())) return a / b - correction;
  // floor(a / b) would be one too high where the quotient rounds up to an integer.
  const Value quotient = round((a - remainder) / b - correction);
  const Value plain = a / b;
  return where(equal(b, 0), plain, binary(ElementOp::CopySign, quotient, plain));
}

Value floor_modulo(Value a, Value b) {
  if (const std::optional<Value> quotient = size_quotient(a, b)) return a - *quotient * b;
  const Value remainder = a % b;
  return where(quotient_was_rounded_up(remainder, b), remainder + b, remainder);
}

Value scaled(Value x, Term factor) {
  const Value other = factor.beside(x);
  return is_uniformly(other, 1) ? expand(x, ir::broadcast_shapes(x.shape(), other.shape())) : x * other;
}

Value shifted(Value x, Term offset) {
  const Value other = offset.beside(x);
  return is_uniformly(other, 0) ? expand(x, ir::broadcast_shapes(x.shape(), other.shape())) : x + other;
}

}  // namespace ingot::ops
