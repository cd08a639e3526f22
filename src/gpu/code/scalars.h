#pragma once

#include <span>

#include "gpu/code/builder.h"
#include "ir/element_op.h"

// Values of PyTorch's dtypes, as expressions of the statement IR.
namespace ingot::gpu {

/// Half precision is held as a Float, and the narrow integers as an Int.
Type register_type(DType dtype);

Value literal(Builder& code, DType dtype, Scalar value);
inline Value minus_infinity(Builder& code) {
  return literal(code, DType::Float32, lowest_value(DType::Float32));
}
/// `dtype` is that of the last operand.
Value apply(Builder& code, ir::ElementOp op, DType dtype, std::span<const Value> operands);
Value combine(Builder& code, ir::ReduceOp op, DType dtype, Value a, Value b);
Value cast(Builder& code, DType from, DType to, Value value);

/// One UInt of a UInt, Words2 or Words4.
Value word_of(Builder& code, Value words, std::size_t position);
/// Likewise, element `lane`.
Value unpack(Builder& code, DType dtype, Value words, int lane);
/// The words that hold `values` side by side.
Value pack(Builder& code, DType dtype, std::span<const Value> values);
/// One, two or four UInts as one value.
Value join_words(Builder& code, std::span<const Value> words);
/// Zeros, and no read, where `mask` is false.
Value masked_load(Builder& code, Value address, int64_t bytes, Value mask);
Value zero_words(Builder& code, int64_t bytes);

}  // namespace ingot::gpu
