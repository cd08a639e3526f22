#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ir/element_op.h"

// How single values are written in kernel source.
namespace ingot::codegen {

/// The type that holds a dtype in a register: bool, int, i64, float or double.
std::string_view register_type(DType dtype);
int register_bytes(DType dtype);

std::string literal_text(DType dtype, Scalar value);
/// `dtype` is that of the last operand. Operands are names or otherwise need no parentheses.
std::string apply_text(ir::ElementOp op, DType dtype, std::span<const std::string> operands);
std::string combine_text(ir::ReduceOp op, DType dtype, const std::string& a, const std::string& b);
std::string cast_text(DType from, DType to, const std::string& value);

/// One uint of the `bytes` that load_<bytes> put into `words`.
std::string word_text(const std::string& words, int64_t bytes, std::size_t position);
/// Likewise, element `lane`.
std::string unpack_text(DType dtype, const std::string& words, int64_t bytes, int lane);
/// What store_<bytes> takes to write `values` side by side.
std::string pack_text(DType dtype, std::span<const std::string> values);
std::string_view words_type(int64_t bytes);
std::string_view zero_words(int64_t bytes);

}  // namespace ingot::codegen
