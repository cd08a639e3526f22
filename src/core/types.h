#pragma once

#include "ingot_internal/types.h"

namespace ingot {

inline constexpr int kMaxRank = 16;
/// Of a tensor. Sums and differences of such counts, and byte offsets, cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
constexpr bool is_float(DType dtype) {
  return is_half(dtype) || dtype == DType::Float32 || dtype == DType::Float64;
}

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace ingot
