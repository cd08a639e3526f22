#include "ops/packing.h"

#include "core/fail.h"
#include "ops/dims.h"

namespace ingot::ops {

Value unpack_fields(Value packed, int bits, bool lowest_first) {
  expect_rank("the packed tensor", packed, 1, kMaxRank);
  if (size_of(packed.dtype()) != 1)
    fail("the packed tensor must hold bytes, not {}", name_of(packed.dtype()));
  const int fields = 8 / bits;
  const Value field = cast(counter(*packed.graph, fields), DType::Int32);
  const Value shifts = (lowest_first ? field : (fields - 1) - field) * bits;
  Sizes shape = packed.shape();
  shape.back() *= fields;
  return reshape((cast(unsqueeze(packed, -1), DType::Int32) >> shifts) & ((1 << bits) - 1), shape);
}

Value unpack_int4(Value packed, bool low_nibble_first, std::optional<int64_t> offset) {
  const Value fields = unpack_fields(packed, 4, low_nibble_first);
  return offset ? fields - *offset : (fields ^ 8) - 8;
}

std::shared_ptr<const ir::Weight> nibbles_of(const std::shared_ptr<const ir::Weight>& weight) {
  if (weight->nibbles) return weight->nibbles;
  ir::Graph recipe;
  const Value bytes = cast(constant(recipe, weight), DType::UInt8);
  const auto every_other = [&](int first) {
    return slice(bytes, bytes.rank() - 1, first, bytes.size(-1) / 2, 2);
  };
  recipe.outputs = {((every_other(0) & 15) | (every_other(1) << 4)).id};
  return ir::Weight::derive(std::move(recipe));
}

std::shared_ptr<const ir::Weight> weight_of_nibbles(const std::shared_ptr<const ir::Weight>& nibbles) {
  ir::Graph recipe;
  recipe.outputs = {cast(unpack_int4(constant(recipe, nibbles), true, {}), DType::Int8).id};
  ir::Weight weight = *ir::Weight::derive(std::move(recipe));
  weight.nibbles = nibbles;
  return std::make_shared<const ir::Weight>(std::move(weight));
}

}  // namespace ingot::ops
