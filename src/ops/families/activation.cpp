#include <cmath>
#include <numbers>

#include "ops/table.h"

namespace ingot::ops {
namespace {

Value gelu(Context& context, Value x, std::optional<std::string_view> approximation) {
  x = context.wide_float(x);
  if (approximation.value_or("none") == "none") {
    return x * 0.5 * (unary(ElementOp::Erf, x * (1 / std::numbers::sqrt2)) + 1);
  }
  if (approximation != "tanh") fail("the approximation must be 'none' or 'tanh', not '{}'", *approximation);
  return x * 0.5 * (tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)) + 1);
}

Value elu(Context& context, Value x, double alpha, double scale, double input_scale) {
  x = context.wide_float(x);
  return where(x > 0, scaled(x, scale),
               scaled(unary(ElementOp::Expm1, scaled(x, input_scale)), alpha * scale));
}

Value softplus(Context& context, Value x, double beta, double threshold) {
  x = context.wide_float(x);
  const Value steep = scaled(x, beta);
  return where(steep > threshold, x, log1p(exp(steep)) / beta);
}

Value leaky(Value x, Value slope) { return where(x > 0, x, x * slope); }

Value prelu(Context& context, Value x, Value weight) {
  x = context.wide_float(x);
  weight = cast(weight, x.dtype());
  return leaky(x, x.rank() < 2 ? reshape(weight, {}) : along(weight, 1, x.rank()));
}

Value glu(Context& context, Value x, int64_t given_dim) {
  const int dim = wrap_dim(given_dim, x.rank());
  if (x.size(dim) % 2 != 0) fail("dim {} of {} cannot be halved", dim, to_string(x.type()));
  const Size half = x.size(dim) / 2;
  return context.wide_float(slice(x, dim, 0, half)) * sigmoid(context.wide_float(slice(x, dim, half, half)));
}

Value softmax_along(Context& context, Value x, int64_t dim, Unused /*result dtype*/) {
  return softmax(at_least_1d(cast(x, context.float_dtype({{x}}))), wrap_dim(dim, x.rank()));
}

/// Gives zeros instead of NaN for a row of minus infinities.
Value safe_softmax(Context& context, Value x, int64_t dim, Unused /*result dtype*/) {
  x = at_least_1d(cast(x, context.float_dtype({{x}})));
  const Value is_live = reduce(ReduceOp::Max, ~equal(x, -kInfinity), {wrap_dim(dim, x.rank())});
  return where(~is_live, 0, softmax_along(context, x, dim, {}));
}

Value log_softmax(Context& context, Value x, int64_t dim, Unused /*result dtype*/) {
  x = at_least_1d(context.wide_float(x));
  const Dims dims{wrap_dim(dim, x.rank())};
  const Value lowered = x - reduce(ReduceOp::Max, x, dims);
  return lowered - log(reduce(ReduceOp::Sum, exp(lowered), dims));
}

}  // namespace

void add_activation_operators(Table& table) {
  table.add("relu", [](Value x) { return maximum(x, 0); });
  table.add("relu6", [](Value x) { return clamp(x, 0, 6); });
  table.add("threshold", [](Value x, Operand limit, Operand value) {
    return where(widened(x) <= wide_factor(limit, x.dtype()), value.to(x.dtype()), x);
  });
  table.add("leaky_relu", [](Context& context, Value x, Operand slope) {
    const auto [value, factor] = factors({x}, slope, context.float_dtype({{x}}));
    return leaky(value, factor);
  });
  table.add("prelu", prelu);
  table.add("_prelu_kernel", [](Value x, Value weight) { return leaky(x, cast(weight, x.dtype())); });
  table.add("elu", elu);
  table.add("gelu", gelu);
  table.add("glu", glu);
  table.add("softplus", softplus);
  table.add("silu",
            [](Context& context, Value x) { return context.wide_float(x) * sigmoid(context.wide_float(x)); });
  table.add("mish", [](Context& context, Value x) {
    return context.wide_float(x) * tanh(log1p(exp(context.wide_float(x))));
  });
  table.add("hardsigmoid",
            [](Context& context, Value x) { return clamp(context.wide_float(x) + 3, 0, 6) / 6; });
  table.add("hardswish", [](Context& context, Value x) {
    return context.wide_float(x) * clamp(context.wide_float(x) + 3, 0, 6) / 6;
  });
  table.add("_softmax softmax", softmax_along);
  table.add("_safe_softmax", safe_softmax);
  table.add("_log_softmax log_softmax", log_softmax);
}

}  // namespace ingot::ops
