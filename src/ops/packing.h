#pragma once

#include <memory>
#include <optional>

#include "ops/algebra.h"

// Integers of fewer than eight bits, several to a byte along the last dim.
namespace ingot::ops {

/// Splits each byte into fields of `bits`, which stay unsigned.
Value unpack_fields(Value packed, int bits, bool lowest_first);
/// The fields are in two's complement, or else hold each number plus `offset`.
Value unpack_int4(Value packed, bool low_nibble_first, std::optional<int64_t> offset);

/// An int8 weight whose range fits four bits, as ir::Weight::nibbles describes, and back.
std::shared_ptr<const ir::Weight> nibbles_of(const std::shared_ptr<const ir::Weight>& weight);
std::shared_ptr<const ir::Weight> weight_of_nibbles(const std::shared_ptr<const ir::Weight>& nibbles);

}  // namespace ingot::ops
