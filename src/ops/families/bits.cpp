#include <cmath>

#include "ops/noise.h"
#include "ops/table.h"

// Devices compute half precision in wider registers, where its bits are not to be had. So a float is taken
// apart and put together by arithmetic, all of it exact. Only the payload of a NaN is lost.
namespace ingot::ops {
namespace {

struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : fraction_bits(significand_bits(dtype) - 1),
        exponent_bits(static_cast<int>(8 * size_of(dtype)) - 1 - fraction_bits),
        bias((1 << (exponent_bits - 1)) - 1),
        integers(dtype == DType::Float64 ? DType::Int64 : DType::Int32) {}

  int64_t hidden_bit() const { return int64_t{1} << fraction_bits; }
  int special_exponent() const { return 2 * bias + 1; }

  int fraction_bits;
  int exponent_bits;
  int bias;
  DType integers;
};

Value float_from_bits(Value bits, DType dtype) {
  const FloatFormat format(dtype);
  bits = cast(bits, format.integers);
  const Value exponent = (bits >> format.fraction_bits) & format.special_exponent();
  const Value fraction = bits & (format.hidden_bit() - 1);
  const Value shift = maximum(exponent, 1) - format.bias;
  Value magnitude = cast(where(exponent > 0, fraction | format.hidden_bit(), fraction), widened(dtype)) /
                    format.hidden_bit();
  for (int step = 1; step <= format.bias; step *= 2) {
    const Value factor =
        where(shift < 0, full_like(magnitude, std::ldexp(1.0, -step)), std::ldexp(1.0, step));
    magnitude = where(differs(abs(shift) & step, 0), magnitude * factor, magnitude);
  }
  const Value special = where(equal(fraction, 0), full_like(magnitude, kInfinity), kNaN);
  magnitude = where(equal(exponent, format.special_exponent()), special, magnitude);
  const Value sign = (bits >> (format.fraction_bits + format.exponent_bits)) & 1;
  return binary(ElementOp::CopySign, magnitude, cast(1 - sign * 2, magnitude.dtype()));
}

Value bits_of_float(Value x) {
  const FloatFormat format(x.dtype());
  x = widened(x);
  const Value is_special = is_nan(x) | is_infinite(x);
  // Brings the magnitude into [1, 2), or as near as the smallest exponent allows.
  Value magnitude = where(is_special, 1, abs(x));
  Value exponent = full(*x.graph, {format.integers, x.shape()}, format.bias);
  for (int step = (format.bias + 1) / 2; step > 0; step /= 2) {
    const Value is_large = magnitude >= std::ldexp(1.0, step);
    const Value is_small = (magnitude < std::ldexp(1.0, 1 - step)) & (exponent > step);
    magnitude = where(is_large, magnitude * std::ldexp(1.0, -step),
                      where(is_small, magnitude * std::ldexp(1.0, step), magnitude));
    exponent = where(is_large, exponent + step, where(is_small, exponent - step, exponent));
  }
  const Value significand = cast(where(is_nan(x), 1.5, magnitude) * format.hidden_bit(), format.integers);
  const Value bits =
      ((where(is_special, format.special_exponent(), exponent) - 1) << format.fraction_bits) + significand;
  const Value sign = cast(binary(ElementOp::CopySign, full_like(x, 1), x) < 0, format.integers);
  return bits | (sign << (format.fraction_bits + format.exponent_bits));
}

Value view_as_dtype(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (!is_computable(dtype) || size_of(dtype) != size_of(x.dtype()))
    fail_unsupported("Ingot cannot reinterpret the bits of {} as {}", name_of(x.dtype()), name_of(dtype));
  if (const auto* stored = x.node().as<ir::op::Constant>();
      stored != nullptr && !stored->weight->recipe && dtype != DType::Bool)
    return constant(*x.graph, ir::Weight::view({dtype, stored->weight->type.shape}, stored->weight->bytes,
                                               stored->weight));
  const Value bits = is_float(x.dtype()) ? bits_of_float(x) : x;
  return is_float(dtype) ? float_from_bits(bits, dtype) : cast(bits, dtype);
}

}  // namespace

void add_bit_operators(Table& table) {
  table.add("view.dtype view_copy.dtype view_copy.dtype_out", view_as_dtype);
}

}  // namespace ingot::ops
