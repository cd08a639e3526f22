#include "ops/table.h"

namespace ingot::ops {
namespace {

/// Splits each byte of the last dim into fields of `bits`, which stay unsigned.
Value unpack_fields(Value packed, int bits, bool lowest_first) {
  expect_rank("the packed tensor", packed, 1, kMaxRank);
  if (size_of(packed.dtype()) != 1)
    fail("the packed tensor must hold bytes, not {}", name_of(packed.dtype()));
  const int fields = 8 / bits;
  const Value field = cast(counter(*packed.graph, fields), DType::Int32);
  const Value shifts = (lowest_first ? field : (fields - 1) - field) * bits;
  Shape shape = packed.shape();
  shape.back() *= fields;
  return reshape((cast(unsqueeze(packed, -1), DType::Int32) >> shifts) & ((1 << bits) - 1), shape);
}

}  // namespace

void add_quantization_operators(Table& table) {
  table.add("ingot::unpack_int4", [](Value packed, bool low_nibble_first) {
    return (unpack_fields(packed, 4, low_nibble_first) ^ 8) - 8;
  });
}

}  // namespace ingot::ops
