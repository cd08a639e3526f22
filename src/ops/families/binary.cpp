#include <algorithm>
#include <array>

#include "ops/table.h"

namespace ingot::ops {
namespace {

Value of_factors(ElementOp op, const Operand& a, const Operand& b, DType dtype) {
  const auto [first, second] = factors(a, b, dtype);
  return binary(op, first, second);
}

/// `a + alpha * b` or `a - alpha * b`. Here PyTorch's CPU kernels do round a number to half precision.
template <ElementOp op>
Value add_multiple(Context& context, Operand a, Operand b, std::optional<Operand> alpha) {
  const DType dtype = context.common_dtype({a, b});
  const Value multiplier = alpha ? widened(alpha->to(dtype)) : full(context.graph(), {widened(dtype), {}}, 1);
  if (dtype == DType::Bool && op == ElementOp::Add) return a.to(dtype) | (b.to(dtype) & multiplier);
  if (uniform_value(multiplier) == Scalar(1).cast(dtype)) return binary(op, a.to(dtype), b.to(dtype));
  return binary(op, widened(a.to(dtype)), widened(b.to(dtype)) * multiplier);
}

Value multiply(Context& context, Operand a, Operand b) {
  const DType dtype = context.common_dtype({a, b});
  return of_factors(combiner_of(ReduceOp::Product, dtype), a, b, dtype);
}

Value divide(Context& context, Operand a, Operand b, std::optional<std::string_view> rounding) {
  if (!rounding) return of_factors(ElementOp::Div, a, b, context.float_dtype({a, b}));
  const DType dtype = context.common_dtype({a, b});
  if (*rounding == "floor") return floor_divide(widened(a.to(dtype)), wide_factor(b, dtype));
  if (*rounding != "trunc") fail("the rounding mode must be 'trunc' or 'floor', not '{}'", *rounding);
  const Value quotient = widened(a.to(dtype)) / wide_factor(b, dtype);
  return is_float(dtype) ? unary(ElementOp::Trunc, quotient) : quotient;
}

/// By squaring. A negative exponent gives the truncated reciprocal.
Value integer_power(Value base, Value exponent) {
  const auto known = uniform_value(exponent);
  const int64_t largest =
      known ? std::max<int64_t>(known->to_int(), 1) : highest_value(base.dtype()).to_int();
  const Value one = full_like(base, 1);
  const Value if_odd = where(differs(exponent & 1, 0), base, one);
  Value result = if_odd;
  Value square = base;
  for (int bit = 1; bit < 63 && (largest >> bit) != 0; ++bit) {
    square = square * square;
    result = scaled(result, where(differs((exponent >> bit) & 1, 0), square, one));
  }
  return where(exponent < 0, where(equal(abs(base), 1), if_odd, 0), result);
}

OptionalValue power_by_multiplying(Value base, double exponent) {
  if (exponent == 0) return full_like(base, 1);
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  if (exponent == -1) return 1 / base;
  base = widened(base);
  if (exponent == 3) return base * base * base;
  if (exponent == 4) return (base * base) * (base * base);
  if (exponent == -2) return 1 / (base * base);
  return std::nullopt;
}

Value raise_to_power(Context& context, Operand a, Operand b) {
  const DType dtype = context.common_dtype({a, b});
  if (dtype == DType::Bool) return a.to(dtype) | ~b.to(dtype);
  const Value base = expand(a.to(dtype), ir::broadcast_shapes(a.value.shape(), b.value.shape()));
  const Value exponent = b.to(dtype);
  if (!is_float(dtype)) return integer_power(base, exponent);
  if (const auto known = uniform_value(exponent)) {
    // Only for a number does PyTorch take the root, which differs from the power at minus infinity.
    if (b.is_number && known->to_double() == 0.5) return sqrt(base);
    if (b.is_number && known->to_double() == -0.5) return rsqrt(base);
    if (const auto product = power_by_multiplying(base, known->to_double())) return *product;
  }
  return power(base, exponent);
}

template <ElementOp op>
Value in_common_dtype(Context& context, Operand a, Operand b) {
  const DType dtype = context.common_dtype({a, b});
  return binary(op, a.to(dtype), b.to(dtype));
}

template <ElementOp op>
Value in_float_dtype(Context& context, Operand a, Operand b) {
  const DType dtype = context.float_dtype({a, b});
  return binary(op, a.to(dtype), b.to(dtype));
}

template <ReduceOp op, bool ignore_nan>
Value extreme_of_two(Context& context, Operand first, Operand second) {
  const DType dtype = context.common_dtype({first, second});
  const Value a = first.to(dtype);
  const Value b = second.to(dtype);
  const Value extreme = binary(combiner_of(op, dtype), a, b);
  return ignore_nan ? where(is_nan(a), b, where(is_nan(b), a, extreme)) : extreme;
}

template <ElementOp op, bool swapped = false>
Value comparison(Operand a, Operand b) {
  const DType dtype = promote(std::array{a, b});
  return swapped ? binary(op, b.to(dtype), a.to(dtype)) : binary(op, a.to(dtype), b.to(dtype));
}

template <ElementOp op>
Value logical(Value a, Value b) {
  return binary(op, as_bool(a), as_bool(b));
}

/// A bound that is beyond an integer dtype becomes the nearest value within it, rather than wrap.
Value clamp_bound(const Operand& bound, DType dtype) {
  const auto known = uniform_value(bound.value);
  if (known && bound.is_number && !is_float(dtype)) {
    if (known->to_double() <= lowest_value(dtype).to_double())
      return full_like(bound.to(dtype), lowest_value(dtype));
    if (known->to_double() >= highest_value(dtype).to_double())
      return full_like(bound.to(dtype), highest_value(dtype));
  }
  return bound.to(dtype);
}

Value clamp_between(Context& context, Operand x, std::optional<Operand> low, std::optional<Operand> high) {
  const DType dtype = context.common_dtype({x, low.value_or(x), high.value_or(x)});
  Value result = x.to(dtype);
  if (low) result = maximum(result, clamp_bound(*low, dtype));
  return high ? minimum(result, clamp_bound(*high, dtype)) : result;
}

Value choose(Context& context, Value condition, Operand a, Operand b) {
  const DType dtype = context.common_dtype({a, b});
  return where(as_bool(condition), a.to(dtype), b.to(dtype));
}

Value interpolate_linearly(Context& context, Value start, Value end, Operand given_weight) {
  start = context.wide_float(start);
  end = cast(end, start.dtype());
  const Value weight = given_weight.to(start.dtype());
  // Starting from the nearer end is exact at both.
  return where(abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight));
}

}  // namespace

void add_binary_operators(Table& table) {
  table.add("add", add_multiple<ElementOp::Add>);
  table.add("sub", add_multiple<ElementOp::Sub>);
  table.add("rsub", [](Context& context, Operand a, Operand b, std::optional<Operand> alpha) {
    return add_multiple<ElementOp::Sub>(context, b, a, alpha);
  });
  table.add("mul", multiply);
  table.add("div", divide);
  table.add("floor_divide",
            [](Context& context, Operand a, Operand b) { return divide(context, a, b, "floor"); });
  table.add("fmod", in_common_dtype<ElementOp::Rem>);
  table.add("remainder", [](Context& context, Operand a, Operand b) {
    const DType dtype = context.common_dtype({a, b});
    return floor_modulo(a.to(dtype), b.to(dtype));
  });
  table.add("pow", raise_to_power);
  table.add("atan2", in_float_dtype<ElementOp::Atan2>);
  table.add("copysign", in_float_dtype<ElementOp::CopySign>);
  table.add("lerp", interpolate_linearly);

  table.add("minimum min.other min.out", extreme_of_two<ReduceOp::Min, false>);
  table.add("maximum max.other max.out", extreme_of_two<ReduceOp::Max, false>);
  table.add("fmin", extreme_of_two<ReduceOp::Min, true>);
  table.add("fmax", extreme_of_two<ReduceOp::Max, true>);
  table.add("clamp clamp_min hardtanh", clamp_between);
  table.add("clamp_max",
            [](Context& context, Operand x, Operand high) { return clamp_between(context, x, {}, high); });

  table.add("eq", comparison<ElementOp::Eq>);
  table.add("ne", comparison<ElementOp::Ne>);
  table.add("lt", comparison<ElementOp::Lt>);
  table.add("le", comparison<ElementOp::Le>);
  table.add("gt", comparison<ElementOp::Lt, true>);
  table.add("ge", comparison<ElementOp::Le, true>);
  table.add("where", choose);
  table.add("masked_fill",
            [](Value x, Value mask, Operand value) { return where(as_bool(mask), value.to(x.dtype()), x); });

  table.add("logical_and", logical<ElementOp::And>);
  table.add("logical_or", logical<ElementOp::Or>);
  table.add("logical_xor", logical<ElementOp::Xor>);
  table.add("bitwise_and __and__", in_common_dtype<ElementOp::And>);
  table.add("bitwise_or __or__", in_common_dtype<ElementOp::Or>);
  table.add("bitwise_xor __xor__", in_common_dtype<ElementOp::Xor>);
  table.add("bitwise_left_shift __lshift__", in_common_dtype<ElementOp::ShiftLeft>);
  table.add("bitwise_right_shift __rshift__", in_common_dtype<ElementOp::ShiftRight>);
}

}  // namespace ingot::ops
