#include <cmath>
#include <numbers>

#include "ops/table.h"

namespace ingot::ops {
namespace {

template <ElementOp op>
Value float_function(Context& context, Value x) {
  return unary(op, cast(x, context.float_dtype({{x}})));
}

template <ElementOp op>
Value rounding_function(Value x) {
  return is_float(x.dtype()) ? unary(op, x) : x;
}

Value round_to_decimals(Value x, std::optional<int64_t> decimals) {
  if (!is_float(x.dtype())) return x;
  if (decimals.value_or(0) == 0) return round(x);
  const double factor = std::pow(10.0, std::fabs(static_cast<double>(*decimals)));
  return *decimals > 0 ? round(widened(x) * factor) / factor : round(widened(x) / factor) * factor;
}

/// Exact at the powers of the base, where callers often truncate the result.
template <int base>
Value logarithm(Context& context, Value x) {
  x = context.wide_float(x);
  const Value estimate = log(x) / std::log(base);
  const Value nearest = round(estimate);
  return where(equal(power(full_like(x, base), nearest), x), nearest, estimate);
}

Value sign_of(Value x) {
  if (x.dtype() == DType::Bool) return x;
  return cast(x > 0, x.dtype()) - cast(x < 0, x.dtype());
}

Value sign_bit(Value x) {
  return (is_float(x.dtype()) ? binary(ElementOp::CopySign, full_like(x, 1), x) : x) < 0;
}

Value logit(Context& context, Value x, std::optional<double> epsilon) {
  x = context.wide_float(x);
  if (epsilon && *epsilon >= 0) x = where(x < *epsilon, *epsilon, minimum(x, 1 - full_like(x, *epsilon)));
  return log(x / (1 - x));
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 65504;
    case DType::BFloat16: return 0x1.fep127;
    case DType::Float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Value nan_to_num(Value x, std::optional<double> nan, std::optional<double> positive,
                 std::optional<double> negative) {
  if (!is_float(x.dtype())) return x;
  const double largest = largest_finite(x.dtype());
  const Value below = where(equal(x, -kInfinity), negative.value_or(-largest), x);
  return where(is_nan(x), nan.value_or(0), where(equal(x, kInfinity), positive.value_or(largest), below));
}

}  // namespace

void add_unary_operators(Table& table) {
  table.add("sqrt", float_function<ElementOp::Sqrt>);
  table.add("rsqrt", float_function<ElementOp::Rsqrt>);
  table.add("exp", float_function<ElementOp::Exp>);
  table.add("expm1", float_function<ElementOp::Expm1>);
  table.add("log", float_function<ElementOp::Log>);
  table.add("log1p", float_function<ElementOp::Log1p>);
  table.add("sin", float_function<ElementOp::Sin>);
  table.add("cos", float_function<ElementOp::Cos>);
  table.add("tan", float_function<ElementOp::Tan>);
  table.add("asin", float_function<ElementOp::Asin>);
  table.add("acos", float_function<ElementOp::Acos>);
  table.add("atan", float_function<ElementOp::Atan>);
  table.add("sinh", float_function<ElementOp::Sinh>);
  table.add("cosh", float_function<ElementOp::Cosh>);
  table.add("tanh", float_function<ElementOp::Tanh>);
  table.add("asinh", float_function<ElementOp::Asinh>);
  table.add("acosh", float_function<ElementOp::Acosh>);
  table.add("atanh", float_function<ElementOp::Atanh>);
  table.add("erf", float_function<ElementOp::Erf>);
  table.add("sigmoid", float_function<ElementOp::Sigmoid>);
  table.add("log2", logarithm<2>);
  table.add("log10", logarithm<10>);
  table.add("logit", logit);
  table.add("exp2", [](Context& context, Value x) {
    return power(full_like(context.wide_float(x), 2), context.wide_float(x));
  });
  table.add("reciprocal", [](Context& context, Value x) { return 1 / cast(x, context.float_dtype({{x}})); });

  table.add("floor", rounding_function<ElementOp::Floor>);
  table.add("ceil", rounding_function<ElementOp::Ceil>);
  table.add("trunc", rounding_function<ElementOp::Trunc>);
  table.add("round", round_to_decimals);
  table.add("frac", [](Value x) { return x - unary(ElementOp::Trunc, x); });

  table.add("neg", [](Context& context, Value x) { return -cast(x, context.common_dtype({{x}})); });
  table.add("abs", [](Context& context, Value x) { return abs(cast(x, context.common_dtype({{x}}))); });
  table.add("sign sgn", sign_of);
  table.add("angle", [](Context& context, Value x) {
    x = context.wide_float(x);
    return where(is_nan(x), x, cast(x < 0, x.dtype()) * std::numbers::pi);
  });
  table.add("signbit", sign_bit);
  table.add("isnan", is_nan);
  table.add("isinf", is_infinite);
  table.add("nan_to_num", nan_to_num);
  table.add("logical_not", [](Value x) { return ~as_bool(x); });
  table.add("bitwise_not", [](Context& context, Value x) { return ~cast(x, context.common_dtype({{x}})); });
}

}  // namespace ingot::ops
