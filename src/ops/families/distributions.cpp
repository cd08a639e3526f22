#include <cmath>
#include <numbers>

#include "ops/indices.h"
#include "ops/noise.h"
#include "ops/table.h"

// Every element takes the same steps, so a sampler that rejects makes a fixed number of tries. There are so
// many that all of them fail less than once in ten million.
namespace ingot::ops {
namespace {

Value open_uniform_like(Context& context, Value like) {
  return open_unit_uniform(context, like.shape(), is_float(like.dtype()) ? like.dtype() : DType::Float32);
}

Value exponential_like(Context& context, Value like) { return -log(open_uniform_like(context, like)); }

Value normal_around(Context& context, Operand mean, Operand deviation, const Sizes& shape) {
  const Value noise = unit_normal(context, shape, context.result_dtype());
  return noise * deviation.to(noise.dtype()) + mean.to(noise.dtype());
}

Value normal_like(Context& context, Value like, Operand mean, Operand deviation, Unused /*generator*/) {
  return normal_around(context, mean, deviation, like.shape());
}

Value uniform_like(Context& context, Value like, double low, double high, Unused /*generator*/) {
  if (!(low <= high)) fail("cannot draw from [{}, {})", low, high);
  const Value drawn =
      cast(unit_uniform(context, like.shape(), like.dtype()) * (high - low) + low, like.dtype());
  // Rounding may reach the end, which the range leaves out.
  return where(drawn < cast(full_like(widened(drawn), high), like.dtype()), drawn, low);
}

Value coin_flips(Context& context, const Sizes& shape, Operand probability) {
  const DType dtype =
      !probability.is_number && probability.value.dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  return unit_uniform(context, shape, dtype) < probability.to(dtype);
}

/// After Marsaglia and Tsang. It gives the logarithm, which a small shape does not make underflow.
Value log_of_gamma_sample(Context& context, Value given) {
  constexpr int kTries = 6;
  const Value shape = context.wide_float(given);
  const Value offset = where(shape < 1, shape + 1, shape) - 1.0 / 3;
  Value log_cube = full_like(shape, 0);
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const Value normal = unit_normal(context, shape.shape(), shape.dtype());
    const Value step = normal * rsqrt(offset * 9);
    const Value proposed = log1p(maximum(step, -1)) * 3;
    const Value bound = normal * normal / 2 + offset * (proposed - unary(ElementOp::Expm1, proposed));
    log_cube = where((step > -1) & (log(open_uniform_like(context, shape)) < bound), proposed, log_cube);
  }
  return log(offset) + log_cube + where(shape < 1, log(open_uniform_like(context, shape)) / shape, 0);
}

Value dirichlet_sample(Context& context, Value concentration, Unused /*generator*/) {
  expect_rank("the concentration", concentration, 1, kMaxRank);
  const DType dtype = context.result_dtype();
  const Value shares = softmax(log_of_gamma_sample(context, concentration), concentration.rank() - 1);
  return clamp(shares, smallest_normal(dtype), 1 - std::ldexp(1.0, -significand_bits(dtype)));
}

/// Counts the terms of the distribution that a uniform number passes.
Value small_poisson_sample(Context& context, Value rate) {
  constexpr int kTerms = 32;
  Value left = open_uniform_like(context, rate);
  Value term = exp(-rate);
  Value count = full_like(rate, 0);
  for (int k = 1; k <= kTerms; ++k) {
    left = left - term;
    // Rounding can leave a rest that no later term takes away.
    count = count + cast((left > 0) & (term > 1e-9), rate.dtype());
    term = term * rate / k;
  }
  return count;
}

/// Hörmann's transformed rejection, for rates from 10.
Value large_poisson_sample(Context& context, Value rate) {
  constexpr int kTries = 12;
  const Value b = sqrt(rate) * 2.53 + 0.931;
  const Value a = b * 0.02483 - 0.059;
  const Value hat_scale = 1.1328 / (b - 3.4) + 1.1239;
  Value sample = round(rate);
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const Value u = open_uniform_like(context, rate) - 0.5;
    const Value margin = 0.5 - abs(u);
    const Value k = floor((a * 2 / margin + b) * u + rate + 0.43);
    // Stirling's formula, arranged so that no large terms cancel.
    const Value log_mass =
        (k - rate) - k * log1p((k - rate) / rate) - log(k * (2 * std::numbers::pi)) / 2 - 1 / (k * 12);
    const Value height = log(open_uniform_like(context, rate) * hat_scale / (a / (margin * margin) + b));
    sample = where((k >= 0) & (height <= where(k > 0, log_mass, -rate)), k, sample);
  }
  return sample;
}

Value poisson_sample(Context& context, Value given, Unused /*generator*/) {
  const Value rate = context.wide_float(given);
  const Value small = small_poisson_sample(context, rate);
  return where(rate < 10, small, large_poisson_sample(context, maximum(rate, 10)));
}

Value multinomial(Context& context, Value given, Size count, bool replacement, Unused /*generator*/) {
  expect_rank("the weights", given, 1, 2);
  const int last = given.rank() - 1;
  if (!is_float(given.dtype()) || count < 1 || given.size(last) < (replacement ? Size(1) : count))
    fail("cannot draw {} from {}", count, to_string(given.type()));
  const Value weights = widened(given);
  if (!replacement && count != 1)
    return slice(argsort(weights / exponential_like(context, weights), last, true), last, 0, count);
  // However the sums are rounded, they then rise, and not at a weight of zero.
  const Value ends = scan(ReduceOp::Max, where(weights > 0, scan(ReduceOp::Sum, weights, last), 0), last);
  const Value total = slice(ends, last, ends.size(last) - 1, 1);
  const Value drawn =
      unit_uniform(context, joined(extents(weights, 0, last), {count}), weights.dtype()) * total;
  return minimum(insertion_points(context, ends, where(drawn < total, drawn, 0), true), ends.size(last) - 1);
}

}  // namespace

void add_distribution_operators(Table& table) {
  table.add(
      "normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor_out "
      "normal.Tensor_float_out normal.float_Tensor_out",
      [](Context& context, Operand mean, Operand deviation, Unused /*generator*/) {
        return normal_around(context, mean, deviation,
                             ir::broadcast_shapes(mean.value.shape(), deviation.value.shape()));
      });
  table.add("normal.float_float normal.float_float_out",
            [](Context& context, Operand mean, Operand deviation, const Sizes& shape,
               UnusedRest /*options*/) { return normal_around(context, mean, deviation, shape); });
  table.add("normal normal_functional", normal_like);
  table.add("log_normal",
            [](Context& context, Value like, Operand mean, Operand deviation, Unused /*generator*/) {
              return exp(normal_around(context, mean, deviation, like.shape()));
            });
  table.add("uniform", uniform_like);
  table.add("exponential", [](Context& context, Value like, double rate, Unused /*generator*/) {
    if (!(rate > 0)) fail("{} is no rate", rate);
    return maximum(exponential_like(context, like) / rate, smallest_normal(like.dtype()));
  });
  table.add("cauchy", [](Context& context, Value like, double median, double width, Unused /*generator*/) {
    return unary(ElementOp::Tan, (open_uniform_like(context, like) - 0.5) * std::numbers::pi) * width +
           median;
  });
  table.add("geometric", [](Context& context, Value like, double probability, Unused /*generator*/) {
    if (!(probability > 0 && probability < 1)) fail("{} is not a probability between 0 and 1", probability);
    return floor(exponential_like(context, like) / -std::log1p(-probability)) + 1;
  });
  table.add("bernoulli", [](Context& context, Value probability, Unused /*generator*/) {
    return coin_flips(context, probability.shape(), {probability});
  });
  table.add("bernoulli.p bernoulli.float bernoulli.float_out bernoulli.Tensor bernoulli.Tensor_out",
            [](Context& context, Value like, Operand probability, Unused /*generator*/) {
              return coin_flips(context, like.shape(), probability);
            });
  table.add("_standard_gamma", [](Context& context, Value shape, Unused /*generator*/) {
    return maximum(exp(log_of_gamma_sample(context, shape)), smallest_normal(shape.dtype()));
  });
  table.add("_sample_dirichlet", dirichlet_sample);
  table.add("poisson", poisson_sample);
  table.add("multinomial", multinomial);
}

}  // namespace ingot::ops
