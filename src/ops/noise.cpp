#include "ops/noise.h"

#include <numbers>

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

}  // namespace

int significand_bits(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 8;
    case DType::Float16: return 11;
    case DType::Float32: return 24;
    case DType::Float64: return 53;
    default: fail("{} is not a floating-point dtype", name_of(dtype));
  }
}

Value keyed_bits(Value key, const Sizes& shape) {
  const Value positions = counter(*key.graph, element_count(shape));
  return reshape(scrambled(scrambled(key) + positions * 0x9e3779b97f4a7c15ULL), shape);
}

Value open_unit_uniform(Value bits, DType dtype) {
  const int count = significand_bits(dtype);
  return cast(high_bits(bits, count) | 1, dtype) / (int64_t{1} << count);
}

Value random_bits(Context& context, const Sizes& shape, int count) {
  const Value bits = keyed_bits(context.random_key(), shape);
  return count == 64 ? bits : high_bits(bits, count);
}

Value unit_uniform(Context& context, const Sizes& shape, DType dtype) {
  const int bits = significand_bits(dtype);
  return cast(random_bits(context, shape, bits), widened(dtype)) / (int64_t{1} << bits);
}

Value open_unit_uniform(Context& context, const Sizes& shape, DType dtype) {
  return open_unit_uniform(random_bits(context, shape, 64), widened(dtype));
}

/// By the Box-Muller transform.
Value unit_normal(Context& context, const Sizes& shape, DType dtype) {
  dtype = widened(dtype);
  const Value radius = sqrt(log(1 - unit_uniform(context, shape, dtype)) * -2);
  return radius * unary(ElementOp::Cos, unit_uniform(context, shape, dtype) * (2 * std::numbers::pi));
}

}  // namespace ingot::ops
