#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/indices.h"
#include "ops/packing.h"
#include "ops/table.h"

// Everything here is elementwise work on the integers as the file stores them, which the compiler moves into
// the product or lookup that reads them.
namespace ingot::ops {
namespace {

/// The same integers, read from half as many bytes if `x` is a weight whose range fits four bits.
Value packed_if_int4(Value x, std::optional<double> lowest, std::optional<double> highest) {
  const auto* stored = x.node().as<ir::op::Constant>();
  const bool fits = lowest.value_or(-kInfinity) >= -8 && highest.value_or(kInfinity) <= 7;
  if (stored == nullptr || !fits || x.dtype() != DType::Int8 || x.rank() == 0 || x.size(-1) % 2 != 0)
    return x;
  return cast(unpack_int4(constant(*x.graph, nibbles_of(stored->weight)), true, {}), DType::Int8);
}

/// A tensor cut into blocks that each share a scale and a zero point.
class QuantBlocks {
 public:
  QuantBlocks(Value x, const Sizes& block) : shape_(x.shape()) {
    if (block.size() != shape_.size()) fail("{} is no block of {}", to_string(block), to_string(shape_));
    for (std::size_t dim = 0; dim < block.size(); ++dim) {
      const Size size = std::min(block[dim], shape_[dim]);
      if (size != shape_[dim] && (size < 1 || shape_[dim] % size != 0)) {
        fail("blocks of {} do not tile {}", to_string(block), to_string(shape_));
      }
      const Size count = size == 0 ? Size(block[dim] == 0) : shape_[dim] / size;
      if (count != 1) {
        split_.push_back(count);
        parameters_.push_back(count);
      }
      if (size != 1) {
        inner_dims_.push_back(static_cast<int>(split_.size()));
        split_.push_back(size);
        parameters_.push_back(1);
      }
    }
  }

  Value split(Value x) const { return reshape(x, split_); }
  Value merged(Value x) const { return reshape(x, shape_); }
  /// The dims of the split tensor that run within a block.
  const Dims& inner_dims() const { return inner_dims_; }
  /// Shapes one value for each block, or one for all, to broadcast against the split tensor.
  Value parameter(Value values, DType dtype) const {
    return reshape(cast(values, dtype), values.element_count() == 1 ? Sizes{} : parameters_);
  }

 private:
  Sizes shape_;
  Sizes split_;
  Sizes parameters_;
  Dims inner_dims_;
};

Sizes channel_block(Value x, int64_t axis) {
  expect_rank("the input", x, 1, kMaxRank);
  Sizes block = x.shape();
  block[wrap_dim(axis, x.rank())] = 1;
  return block;
}

Sizes group_block(Value x, Size group_size) {
  expect_rank("the input", x, 1, kMaxRank);
  return joined(Sizes(x.rank() - 1, 1), {group_size});
}

/// A matrix with a scale for each row, or a row of scales for each.
Sizes block_for_scales(Value x, Value scales) {
  const Size groups = scales.rank() == x.rank() ? scales.size(-1) : Size(1);
  return group_block(x, x.size(-1) / std::max<Size>(groups, 1));
}

/// The zero point is added before or after rounding, which settles ties differently.
enum class ZeroPoint : std::uint8_t { BeforeRounding, AfterRounding };

Value quantized(Value x, const Sizes& block, Value scale, const OptionalValue& zero, Value lowest,
                Value highest, ZeroPoint order) {
  const QuantBlocks blocks(x, block);
  const DType dtype = promote(x.dtype(), DType::Float32);
  const Value reciprocal =
      uniform_value(scale) ? cast(1 / cast(scale, DType::Float64), dtype) : 1 / cast(scale, dtype);
  const Value steps = blocks.split(cast(x, dtype)) * blocks.parameter(reciprocal, dtype);
  const Value offset =
      zero && zero->element_count() > 0 ? blocks.parameter(*zero, dtype) : full_like(steps, 0);
  const Value rounded =
      order == ZeroPoint::BeforeRounding ? round(shifted(steps, offset)) : shifted(round(steps), offset);
  return blocks.merged(clamp(rounded, blocks.parameter(lowest, dtype), blocks.parameter(highest, dtype)));
}

/// Symmetric quantisation stores zero points too, which need not go to the device.
bool is_all_zero(Value x) {
  const auto* stored = x.node().as<ir::op::Constant>();
  if (stored == nullptr || stored->weight->recipe) return !uniform_value(x).value_or(1).to_bool();
  const std::byte* const bytes = stored->weight->bytes;
  const std::size_t size = x.type().byte_count();
  return size == 0 || (bytes[0] == std::byte{0} && std::memcmp(bytes, bytes + 1, size - 1) == 0);
}

/// The caller rounds the product to `result`.
Value dequantized(Value x, const Sizes& block, Value scale, const OptionalValue& zero, DType result) {
  const QuantBlocks blocks(x, block);
  // Half precision holds the difference of two bytes exactly, and its scales then need no wider copy.
  const bool is_exact = size_of(x.dtype()) == 1 && !(zero && is_float(zero->dtype()));
  const DType dtype =
      is_exact && is_half(result) && scale.dtype() == result ? result : promote(result, DType::Float32);
  Value steps = blocks.split(cast(x, dtype));
  if (zero && zero->element_count() > 0 && !is_all_zero(*zero)) {
    steps = steps - blocks.parameter(*zero, dtype);
  }
  return blocks.merged(steps * blocks.parameter(scale, dtype));
}

Value quantize_per_tensor(Value x, Value scale, Value zero, Value lowest, Value highest, Unused /*dtype*/) {
  return quantized(x, x.shape(), scale, zero, lowest, highest, ZeroPoint::AfterRounding);
}

Value quantize_per_channel(Value x, Value scale, Value zero, int64_t axis, Value lowest, Value highest,
                           Unused /*dtype*/) {
  return quantized(x, channel_block(x, axis), scale, zero, lowest, highest, ZeroPoint::AfterRounding);
}

Value quantize_per_group(Value x, Value scale, Value zero, Value lowest, Value highest, Unused /*dtype*/,
                         std::optional<Size> group_size) {
  return quantized(x, group_block(x, group_size.value_or(x.size(-1))), scale, zero, lowest, highest,
                   ZeroPoint::BeforeRounding);
}

Value quantize_affine(Value x, const Sizes& block, Value scale, OptionalValue zero, DType dtype,
                      std::optional<Scalar> lowest, std::optional<Scalar> highest) {
  if (!is_computable(dtype)) fail_unsupported("Ingot cannot quantise to {}", name_of(dtype));
  const auto number = [&](Scalar value) { return full(*x.graph, {DType::Float64, {}}, value); };
  return quantized(x, block, scale, zero, number(lowest.value_or(lowest_value(dtype))),
                   number(highest.value_or(highest_value(dtype))), ZeroPoint::AfterRounding);
}

Value dequantize_per_tensor(Context& context, Value x, Value scale, Value zero,
                            UnusedRest /*range and dtypes*/) {
  return dequantized(x, x.shape(), scale, zero, context.result_dtype());
}

Value dequantize_per_channel(Context& context, Value x, Value scale, OptionalValue zero, int64_t axis,
                             double lowest, double highest, UnusedRest /*dtypes*/) {
  return dequantized(packed_if_int4(x, lowest, highest), channel_block(x, axis), scale, zero,
                     context.result_dtype());
}

Value dequantize_per_token(Context& context, Value x, Value scale, OptionalValue zero,
                           UnusedRest /*range and dtypes*/) {
  return dequantized(x, group_block(x, x.size(-1)), scale, zero, context.result_dtype());
}

Value dequantize_per_group(Context& context, Value x, Value scale, OptionalValue zero, double lowest,
                           double highest, Unused /*dtype*/, int64_t group_size, Unused /*result dtype*/) {
  return dequantized(packed_if_int4(x, lowest, highest), group_block(x, group_size), scale, zero,
                     context.result_dtype());
}

Value dequantize_affine(Context& context, Value x, const Sizes& block, Value scale, OptionalValue zero,
                        Unused /*dtype*/, std::optional<double> lowest, std::optional<double> highest,
                        Unused /*result dtype*/) {
  return dequantized(packed_if_int4(x, lowest, highest), block, scale, zero, context.result_dtype());
}

/// The extremes of each block, widened to take in zero.
struct BlockRange {
  Value least;
  Value greatest;

  BlockRange(Value x, const Sizes& block) {
    const QuantBlocks blocks(x, block);
    least = minimum(reduce(ReduceOp::Min, blocks.split(x), blocks.inner_dims()), 0);
    greatest = maximum(reduce(ReduceOp::Max, blocks.split(x), blocks.inner_dims()), 0);
  }
  Value magnitude() const { return maximum(-least, greatest); }

  Values asymmetric(double lowest, double highest, double epsilon) const {
    const Value scale = maximum((greatest - least) / (highest - lowest), epsilon);
    return {scale, clamp(lowest - round(least / scale), lowest, highest)};
  }
  Values symmetric(double lowest, double highest, double epsilon, double zero) const {
    return {maximum(magnitude() / ((highest - lowest) / 2), epsilon), full_like(least, zero)};
  }
};

Values each_reshaped(Values values, const Sizes& shape) {
  for (Value& value : values) value = reshape(value, shape);
  return values;
}

Values choose_per_token(Value x, Unused /*dtype*/) {
  const Value scale = maximum(BlockRange(widened(x), group_block(x, x.size(-1))).magnitude(), 1e-5) / 127;
  return each_reshaped({scale, full_like(scale, 0)}, joined(extents(x, 0, x.rank() - 1), {1}));
}

Values choose_per_token_asymmetric(Value x, Unused /*dtype*/) {
  const BlockRange range(x, group_block(x, x.size(-1)));
  const Value scale = range.asymmetric(-128, 127, std::numeric_limits<float>::epsilon())[0];
  const Value low = range.least / scale;
  const Value high = range.greatest / scale;
  const Value zero = round(clamp(where((low - 128) + (high + 127) > 0, -128 - low, 127 - high), -128, 127));
  return each_reshaped({scale, zero}, joined(extents(x, 0, x.rank() - 1), {1}));
}

Values choose_affine(Value x, std::string_view mapping, const Sizes& block, DType dtype,
                     std::optional<double> given_lowest, std::optional<double> given_highest,
                     std::optional<double> given_epsilon, Unused /*scale dtype*/, Unused /*zero point dtype*/,
                     std::optional<bool> keep_dims) {
  const double lowest = given_lowest.value_or(lowest_value(dtype).to_double());
  const double highest = given_highest.value_or(highest_value(dtype).to_double());
  const double epsilon = given_epsilon.value_or(smallest_normal(x.dtype()));
  const BlockRange range(x, block);
  Values results = range.symmetric(lowest, highest, epsilon, std::trunc((highest + lowest + 1) / 2));
  if (mapping == "ASYMMETRIC") {
    results = range.asymmetric(lowest, highest, epsilon);
  } else if (mapping == "SYMMETRIC_NO_CLIPPING_ERR") {
    const Value from_least = range.least / lowest;
    const Value from_greatest = range.greatest / highest;
    results[0] = maximum(where(from_least > from_greatest, from_least, from_greatest), epsilon);
  } else if (mapping != "SYMMETRIC") {
    fail("'{}' is not a mapping", mapping);
  }
  Sizes shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const bool is_reduced = block[dim] >= x.size(dim) && block[dim] != 1;
    if (!is_reduced || keep_dims.value_or(false))
      shape.push_back(is_reduced ? Size(1) : x.size(dim) / block[dim]);
  }
  return each_reshaped(results, shape);
}

/// Looks the rows up first, so that only they are unpacked. Four bits are packed from the top, two from the
/// bottom.
template <int bits>
Value quantized_embedding(Context& context, Value weight, Value scales, OptionalValue zeros,
                          Unused /*lowest*/, Unused /*highest*/, Value indices, Unused /*result dtype*/) {
  expect_rank("the weight", weight, 2, 2);
  expect_rank("the scales", scales, 1, 2);
  const auto rows_of = [&](Value table) { return take(context, at_least_1d(table), 0, as_index(indices)); };
  Value rows = rows_of(weight);
  if (bits < 8) rows = unpack_fields(rows, bits, bits == 2) - (1 << (bits - 1));
  if (zeros) zeros = rows_of(*zeros);
  return dequantized(rows, block_for_scales(rows, rows_of(scales)), rows_of(scales), zeros,
                     context.result_dtype());
}

/// A quantised matrix in the dtype of `x`.
Value matrix_like(Value x, Value weight, Value scales, const OptionalValue& zeros) {
  expect_rank("the weight", weight, 2, 2);
  return cast(dequantized(weight, block_for_scales(weight, scales), scales, zeros, x.dtype()), x.dtype());
}

Value quantized_add(Value a, Value a_scale, Value a_zero, Unused /*a_lowest*/, Unused /*a_highest*/, Value b,
                    Value b_scale, Value b_zero, Unused /*b_lowest*/, Unused /*b_highest*/, Value scale,
                    Value zero, Value lowest, Value highest) {
  const Value sum = dequantized(a, a.shape(), a_scale, a_zero, DType::Float32) +
                    dequantized(b, b.shape(), b_scale, b_zero, DType::Float32);
  return quantize_per_tensor(sum, scale, zero, lowest, highest, {});
}

}  // namespace

void add_quantization_operators(Table& table) {
  table.add("ingot::unpack_int4", unpack_int4);
  table.add("torchao::quantize_affine", quantize_affine);
  table.add("torchao::dequantize_affine", dequantize_affine);
  table.add("torchao::choose_qparams_affine", choose_affine);

  const auto add = [&](std::string_view name, auto function) {
    table.add(fmt::format("quantized_decomposed::{}", name), function);
  };
  add("quantize_per_tensor", quantize_per_tensor);
  add("quantize_per_channel", quantize_per_channel);
  add("quantize_per_token", quantize_per_group);
  add("quantize_per_channel_group", quantize_per_group);
  add("dequantize_per_tensor", dequantize_per_tensor);
  add("dequantize_per_channel", dequantize_per_channel);
  add("dequantize_per_token", dequantize_per_token);
  add("dequantize_per_channel_group", dequantize_per_group);
  add("choose_qparams", [](Value x, double lowest, double highest, double epsilon, Unused /*dtype*/) {
    return BlockRange(widened(x), x.shape()).asymmetric(lowest, highest, epsilon);
  });
  add("choose_qparams_symmetric", [](Value x, double lowest, double highest, double epsilon, DType dtype) {
    return BlockRange(widened(x), x.shape())
        .symmetric(lowest, highest, epsilon, dtype == DType::UInt8 ? 128 : 0);
  });
  add("choose_qparams_per_token", choose_per_token);
  add("choose_qparams_per_token_asymmetric", choose_per_token_asymmetric);
  add("_choose_qparams_per_token_asymmetric_impl", choose_per_token_asymmetric);
  add("embedding_byte", quantized_embedding<8>);
  add("embedding_4bit", quantized_embedding<4>);
  add("embedding_2bit", quantized_embedding<2>);
  add("add", quantized_add);
  // The first has a scale for each row of [K, N], and the second for each row, or group in a row, of [N, K].
  add("mixed_mm", [](Value x, Value weight, Value scales, OptionalValue zeros) {
    return matmul_transposed(x, transpose(matrix_like(x, weight, scales, zeros), 0, 1));
  });
  add("mixed_linear", [](Value x, Value weight, Value scales, OptionalValue zeros, Unused /*result dtype*/) {
    return matmul_transposed(x, matrix_like(x, weight, scales, zeros), widened(x.dtype()));
  });
}

}  // namespace ingot::ops
