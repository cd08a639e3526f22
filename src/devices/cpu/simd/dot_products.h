#pragma once

namespace ingot::cpu {

/// Whether one instruction sums four products of bytes: VNNI for vectors of `bits`, or Arm's dot product.
bool has_dot_products(int bits);

}  // namespace ingot::cpu
