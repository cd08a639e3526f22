#include "support/quantized_weights.h"

namespace ingot::testing {

using ir::ElementOp;
using ir::Value;

ir::Array random_bytes(Sample& s, DType dtype, const Shape& shape) {
  ir::Array bytes = s.noise(dtype, shape);
  for (std::byte& byte : bytes.bytes) byte = static_cast<std::byte>(s.random.bits());
  return bytes;
}

Value quantized_weight(Sample& s, DType dtype, int64_t columns, int64_t depth, const Quantization& format) {
  const int per_byte = 8 / format.bits;
  const int top = 1 << (format.bits - 1);
  Value levels = s.weight(random_bytes(s, format.stored, {columns, depth / per_byte, 1}));
  if (per_byte > 1) {
    const Value field = ir::cast(ir::iota(s.graph, {per_byte}, 0), DType::Int32);
    const Value shifts =
        (format.high_first ? ir::full_like(field, per_byte - 1) - field : field) * format.bits;
    levels = ir::apply(ElementOp::ShiftRight, {ir::cast(levels, DType::Int32), shifts});
    levels = ir::apply(ElementOp::And, {levels, ir::full_like(levels, 2 * top - 1)});
    if (format.is_twos_complement) levels = ir::apply(ElementOp::Xor, {levels, ir::full_like(levels, top)});
    levels = levels - top;
  }
  const Shape groups{columns, depth / format.group_size, 1};
  Value steps = ir::reshape(ir::cast(levels, dtype), {columns, groups[1], format.group_size});
  if (format.has_zeros) steps = steps - ir::cast(s.weight(DType::Int8, groups), dtype);
  return ir::reshape(steps * s.weight(dtype, groups, 0.5 / top), {columns, depth});
}

}  // namespace ingot::testing
