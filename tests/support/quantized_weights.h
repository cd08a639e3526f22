#pragma once

#include "support/sample.h"

namespace ingot::testing {

struct Quantization {
  int bits;
  int64_t group_size;
  DType stored = DType::Int8;
  bool is_twos_complement = true;
  bool high_first = false;
  bool has_zeros = false;
};

/// Over the whole range of `dtype`.
ir::Array random_bytes(Sample& s, DType dtype, const Shape& shape);

/// Random integers and scales, with the arithmetic that makes a matrix of them.
ir::Value quantized_weight(Sample& s, DType dtype, int64_t columns, int64_t depth,
                           const Quantization& format);

}  // namespace ingot::testing
