#include "ops/table.h"

namespace ingot::ops {
namespace {

struct Moments {
  Value mean;
  Value variance;
};

/// In two passes, which stays exact where the mean is large.
Moments moments_over(Value x, const Dims& dims) {
  const Value mean = mean_over(x, dims);
  return {mean, mean_over((x - mean) * (x - mean), dims)};
}

Value apply_affine(Value x, const OptionalValue& weight, const OptionalValue& bias) {
  if (weight) x = x * cast(*weight, x.dtype());
  return bias ? x + cast(*bias, x.dtype()) : x;
}

/// Shapes a vector with one element for each channel, which is dim 1 of `x`, to broadcast against it.
Value per_channel(Value vector, Value x) {
  expect_rank("the input", x, 2, kMaxRank);
  if (vector.element_count() != x.size(1)) {
    fail("{} does not have one element for each channel of {}", to_string(vector.type()),
         to_string(x.type()));
  }
  return along(cast(vector, x.dtype()), 1, x.rank());
}

OptionalValue per_channel(const OptionalValue& vector, Value x) {
  return vector ? OptionalValue(per_channel(*vector, x)) : std::nullopt;
}

Dims trailing_dims(Value x, const Sizes& normalized) {
  const int first = x.rank() - static_cast<int>(normalized.size());
  if (first < 0 || extents(x, first, x.rank()) != normalized) {
    fail("{} does not end in the shape {}", to_string(x.type()), to_string(normalized));
  }
  return dim_range(first, x.rank());
}

Values layer_norm(Context& context, Value x, const Sizes& normalized, OptionalValue weight,
                  OptionalValue bias, double epsilon, Unused /*cudnn_enable*/) {
  x = context.wide_float(x);
  const auto [mean, variance] = moments_over(x, trailing_dims(x, normalized));
  const Value inverse_deviation = rsqrt(variance + epsilon);
  return {apply_affine((x - mean) * inverse_deviation, weight, bias),
          element_count(normalized) == 0 ? full_like(mean, 0) : mean, inverse_deviation};
}

Values rms_norm(Context& context, Value x, const Sizes& normalized, OptionalValue weight,
                std::optional<double> epsilon) {
  x = context.wide_float(x);
  const double least = x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                   : std::numeric_limits<float>::epsilon();
  const Value inverse_root = rsqrt(mean_over(x * x, trailing_dims(x, normalized)) + epsilon.value_or(least));
  return {apply_affine(x * inverse_root, weight, {}), inverse_root};
}

Values group_norm(Context& context, Value x, int64_t groups, OptionalValue weight, OptionalValue bias,
                  double epsilon, Unused /*cudnn_enabled*/) {
  expect_rank("the input", x, 2, kMaxRank);
  if (groups < 1 || x.size(1) % groups != 0) fail("{} channels do not make {} groups", x.size(1), groups);
  x = context.wide_float(x);
  // Channels and places stay apart, since they are not neighbours in a channels-last image.
  const Value grouped =
      reshape(x, {x.size(0), groups, x.size(1) / groups, extent_of(x, dim_range(2, x.rank()))});
  const auto [mean, variance] = moments_over(grouped, {2, 3});
  const Value inverse_deviation = rsqrt(variance + epsilon);
  const Value normalized = reshape((grouped - mean) * inverse_deviation, x.shape());
  return {apply_affine(normalized, per_channel(weight, x), per_channel(bias, x)), squeeze(mean, {2, 3}),
          squeeze(inverse_deviation, {2, 3})};
}

/// One multiplication and one addition for each element, which a convolution before it can absorb.
Values batch_norm_inference(Context& context, Value x, OptionalValue weight, OptionalValue bias, Value mean,
                            Value variance, Unused /*momentum*/, double epsilon) {
  x = context.wide_float(x);
  const auto vector = [&](Value given) { return flattened(per_channel(given, x)); };
  const Value inverse_deviation = 1 / sqrt(vector(variance) + epsilon);
  const Value scale = weight ? vector(*weight) * inverse_deviation : inverse_deviation;
  const Value shift = bias ? vector(*bias) - vector(mean) * scale : -(vector(mean) * scale);
  Values results{x * per_channel(scale, x) + per_channel(shift, x), vector(mean), inverse_deviation};
  // The statistics are empty in a program that was exported on the CPU.
  for (int i = 1; i < results.size() && i < context.result_count(); ++i) {
    if (context.declared(i).element_count() == 0) results[i] = full(context.graph(), context.declared(i), 0);
  }
  return results;
}

/// The result, the two statistics, and the new running mean and variance if there are old ones.
Values batch_norm(Context& context, Value x, OptionalValue weight, OptionalValue bias,
                  OptionalValue running_mean, OptionalValue running_variance, bool training, double momentum,
                  double epsilon) {
  const bool is_tracked = running_mean && running_variance;
  if (!training) {
    if (!is_tracked) fail("it needs running statistics outside training");
    Values results =
        batch_norm_inference(context, x, weight, bias, *running_mean, *running_variance, {}, epsilon);
    results.insert(results.end(), {*running_mean, *running_variance});
    return results;
  }
  x = context.wide_float(x);
  Dims dims = dim_range(2, x.rank());
  dims.push_back(0);
  const auto [mean, variance] = moments_over(x, dims);
  const Value inverse_deviation = rsqrt(variance + epsilon);
  Values results{apply_affine((x - mean) * inverse_deviation, per_channel(weight, x), per_channel(bias, x)),
                 flattened(mean), flattened(inverse_deviation)};
  if (is_tracked) {
    const auto blend = [&](Value old, Value now) {
      return flattened(per_channel(old, x) * (1 - momentum) + now * momentum);
    };
    const Value count = full_like(variance, extent_of(x, dims));
    results.push_back(blend(*running_mean, mean));
    results.push_back(blend(*running_variance, variance * (count / (count - 1))));
  }
  return results;
}

Values batch_norm_updating(Context& context, Value x, OptionalValue weight, OptionalValue bias,
                           OptionalValue mean, OptionalValue variance, bool training, double momentum,
                           double epsilon, Unused /*cudnn_enabled*/) {
  if (x.element_count() == 0 && context.result_count() == 1) return {x};
  Values results = batch_norm(context, x, weight, bias, mean, variance, training, momentum, epsilon);
  if (training && mean && variance) {
    context.overwrite(3, results[3]);
    context.overwrite(4, results[4]);
  }
  return results;
}

}  // namespace

void add_normalization_operators(Table& table) {
  table.add("layer_norm native_layer_norm", layer_norm);
  table.add("rms_norm _fused_rms_norm", rms_norm);
  table.add("group_norm", group_norm);
  table.add("native_group_norm",
            [](Context& context, Value x, OptionalValue weight, OptionalValue bias, Unused /*batch*/,
               Unused /*channels*/, Unused /*pixels*/, int64_t groups,
               double epsilon) { return group_norm(context, x, groups, weight, bias, epsilon, {}); });
  table.add("_native_batch_norm_legit_no_training", batch_norm_inference);
  table.add("_native_batch_norm_legit_functional", batch_norm);
  table.add("batch_norm native_batch_norm _native_batch_norm_legit", batch_norm_updating);
  table.add("_native_batch_norm_legit.no_stats _native_batch_norm_legit.no_stats_out",
            [](Context& context, Value x, OptionalValue weight, OptionalValue bias, bool training,
               double momentum, double epsilon) {
              return batch_norm(context, x, weight, bias, {}, {}, training, momentum, epsilon);
            });
}

}  // namespace ingot::ops
