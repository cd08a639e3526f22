#include <numbers>

#include "ops/table.h"

namespace ingot::ops {
namespace {

Value high_bits(Value bits, int count) {
  return (bits >> (64 - count)) & (~std::uint64_t{0} >> (64 - count));
}

/// The output function of SplitMix64.
Value scrambled(Value bits) {
  bits = (bits ^ high_bits(bits, 34)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ high_bits(bits, 37)) * 0x94d049bb133111ebULL;
  return bits ^ high_bits(bits, 33);
}

/// Each element is a hash of its position and of a key, so it needs nothing from its neighbours.
Value random_bits(Context& context, const Sizes& shape) {
  const Value positions = counter(context.graph(), element_count(shape));
  return reshape(scrambled(scrambled(context.random_key()) + positions * 0x9e3779b97f4a7c15ULL), shape);
}

int significand_bits(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 8;
    case DType::Float16: return 11;
    case DType::Float32: return 24;
    case DType::Float64: return 53;
    default: fail("{} is not a floating-point dtype", name_of(dtype));
  }
}

/// In [0, 1), with no more bits than `dtype` holds, so that rounding never gives 1.
Value unit_uniform(Context& context, const Sizes& shape, DType dtype) {
  const int bits = significand_bits(dtype);
  return cast(high_bits(random_bits(context, shape), bits), widened(dtype)) / (int64_t{1} << bits);
}

Value uniform_tensor(Context& context, const Sizes& shape, UnusedRest /*options*/) {
  return unit_uniform(context, shape, context.result_dtype());
}

/// By the Box-Muller transform.
Value normal_tensor(Context& context, const Sizes& shape, UnusedRest /*options*/) {
  const DType dtype = widened(context.result_dtype());
  const Value radius = sqrt(log(1 - unit_uniform(context, shape, dtype)) * -2);
  return radius * unary(ElementOp::Cos, unit_uniform(context, shape, dtype) * (2 * std::numbers::pi));
}

Value random_integers(Context& context, int64_t low, int64_t high, const Sizes& shape,
                      UnusedRest /*options*/) {
  int64_t range = 0;
  if (high <= low || __builtin_sub_overflow(high, low, &range)) fail("cannot draw from [{}, {})", low, high);
  return shifted(high_bits(random_bits(context, shape), 63) % range, low);
}

Values dropout(Context& context, Value x, double probability, std::optional<bool> training) {
  if (!(probability >= 0 && probability <= 1)) fail("{} is not a probability", probability);
  if (!training.value_or(true) || probability == 0)
    return {x, full(context.graph(), {DType::Bool, x.shape()}, 1)};
  const Value kept = unit_uniform(context, x.shape(), DType::Float32) >= probability;
  return {x * cast(kept, x.dtype()) * (probability == 1 ? 0 : 1 / (1 - probability)), kept};
}

}  // namespace

void add_random_operators(Table& table) {
  table.add("rand", uniform_tensor);
  table.add("randn", normal_tensor);
  table.add("rand_like", [](Context& context, Value like, UnusedRest /*options*/) {
    return uniform_tensor(context, like.shape(), {});
  });
  table.add("randn_like", [](Context& context, Value like, UnusedRest /*options*/) {
    return normal_tensor(context, like.shape(), {});
  });
  table.add("randint.low randint.low_out", random_integers);
  table.add("randint", [](Context& context, int64_t high, const Sizes& shape, UnusedRest /*options*/) {
    return random_integers(context, 0, high, shape, {});
  });
  table.add("randperm", [](Context& context, Size count, UnusedRest /*options*/) {
    return argsort(random_bits(context, {count}), 0, false);
  });
  table.add("native_dropout dropout", dropout);
}

}  // namespace ingot::ops
