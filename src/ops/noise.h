#pragma once

#include "ops/context.h"

// Random tensors. Each element is a hash of its position and of a key, so it needs nothing from its
// neighbours.
namespace ingot::ops {

/// With the leading one. Throws unless `dtype` is a float.
int significand_bits(DType dtype);

/// int64 with 64 random bits, which the 0-dim int64 `key` decides.
Value keyed_bits(Value key, const Sizes& shape);
/// The float in (0, 1) that their highest bits stand for.
Value open_unit_uniform(Value bits, DType dtype);

/// int64 whose lowest `count` bits are random.
Value random_bits(Context& context, const Sizes& shape, int count);

// These give float32 for half precision.
/// In [0, 1), with no more bits than `dtype` holds, so that rounding never gives 1.
Value unit_uniform(Context& context, const Sizes& shape, DType dtype);
/// In (0, 1), for a logarithm to be taken.
Value open_unit_uniform(Context& context, const Sizes& shape, DType dtype);
Value unit_normal(Context& context, const Sizes& shape, DType dtype);

}  // namespace ingot::ops
