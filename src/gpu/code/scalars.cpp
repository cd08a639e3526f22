#include "gpu/code/scalars.h"

#include <algorithm>

namespace ingot::gpu {
namespace {

using ir::ElementOp;

/// Wraps or rounds a register's value to what `dtype` can hold.
Value narrowed(Builder& code, DType dtype, Value value) {
  return size_of(dtype) < 4 && dtype != DType::Bool ? code.make(Op::Narrow, {value}, dtype) : value;
}

/// The machine's operation, where it means the same.
std::optional<Op> machine_op(ElementOp op, DType dtype) {
  const bool is_logical = dtype == DType::Bool;
  const auto on_floats = [&](Op same) { return is_float(dtype) ? std::optional(same) : std::nullopt; };
  switch (op) {
    case ElementOp::Add: return on_floats(Op::Add);
    case ElementOp::Sub: return on_floats(Op::Subtract);
    case ElementOp::Mul: return on_floats(Op::Multiply);
    case ElementOp::And: return is_logical ? Op::And : Op::BitAnd;
    case ElementOp::Or: return is_logical ? Op::Or : Op::BitOr;
    case ElementOp::Xor: return is_logical ? Op::NotEqual : Op::BitXor;
    case ElementOp::Eq: return Op::Equal;
    case ElementOp::Ne: return Op::NotEqual;
    case ElementOp::Lt: return Op::Less;
    case ElementOp::Le: return Op::LessEqual;
    default: return std::nullopt;
  }
}

/// One word, or less, of elements narrower than that.
Value pack_word(Builder& code, DType dtype, std::span<const Value> values) {
  if (is_half(dtype)) return code.make(Op::PackHalves, {values[0], values.size() > 1 ? values[1] : 0}, dtype);
  const std::size_t bits = 8 * size_of(dtype);
  Value word;
  for (std::size_t lane = 0; lane < values.size(); ++lane) {
    const Value part = (code.convert(Type::UInt, values[lane]) & ((1U << bits) - 1)) << lane * bits;
    word = lane == 0 ? part : word | part;
  }
  return word;
}

}  // namespace

Type register_type(DType dtype) {
  if (dtype == DType::Bool) return Type::Bool;
  if (is_float(dtype)) return dtype == DType::Float64 ? Type::Double : Type::Float;
  return dtype == DType::Int64 ? Type::Long : Type::Int;
}

Value literal(Builder& code, DType dtype, Scalar value) {
  if (is_float(dtype)) return code.real(value.to_double(), register_type(dtype));
  return code.integer(register_type(dtype), dtype == DType::Bool ? value.to_bool() : value.to_int());
}

Value apply(Builder& code, ElementOp op, DType dtype, std::span<const Value> operands) {
  const Value first = operands[0];
  if (op == ElementOp::Select) return code.select(first, operands[1], operands[2]);
  if (const std::optional<Op> same = machine_op(op, dtype)) {
    // GLSL does not order bools.
    const Type type = dtype == DType::Bool && ir::is_comparison(op) ? Type::Int : register_type(dtype);
    return code.make(*same, {code.convert(type, first), code.convert(type, operands[1])});
  }
  if (op == ElementOp::Neg && is_float(dtype)) return code.make(Op::Negate, {first});
  if (op == ElementOp::Not && dtype == DType::Bool) return code.make(Op::Not, {first});
  if (op == ElementOp::Not) return narrowed(code, dtype, code.make(Op::BitNot, {first}));
  const Value result = operands.size() == 1 ? code.make(Op::Unary, {first}, op)
                                            : code.make(Op::Binary, {first, operands[1]}, op);
  return is_float(dtype) ? result : narrowed(code, dtype, result);
}

Value combine(Builder& code, ir::ReduceOp op, DType dtype, Value a, Value b) {
  return apply(code, ir::combiner_of(op, dtype), dtype, std::array{a, b});
}

Value cast(Builder& code, DType from, DType to, Value value) {
  if (to == DType::Bool) return code.make(Op::NotEqual, {value, 0});
  // Through int64, so that a float beyond a narrow type's range wraps as it does on the CPU.
  const Value source = is_float(from) && !is_float(to) ? code.make(Op::Truncate, {value}) : value;
  return narrowed(code, to, code.convert(register_type(to), source));
}

Value word_of(Builder& code, Value words, std::size_t position) {
  return words.type() == Type::UInt ? words : code.make(Op::Word, {words}, position);
}

Value unpack(Builder& code, DType dtype, Value words, int lane) {
  const std::size_t byte = lane * size_of(dtype);
  const Value bits = word_of(code, words, byte / 4);
  if (size_of(dtype) == 8) {
    const Value both = code.make(Op::JoinWords, {bits, word_of(code, words, byte / 4 + 1)});
    return dtype == DType::Int64 ? both : code.reinterpret(Type::Double, both);
  }
  if (dtype == DType::Float32) return code.reinterpret(Type::Float, bits);
  if (is_half(dtype)) return code.make(lane % 2 == 0 ? Op::LowHalf : Op::HighHalf, {bits}, dtype);
  const Value shifted = bits >> byte % 4 * 8;
  return dtype == DType::Bool ? (shifted & 255) != 0
                              : narrowed(code, dtype, code.convert(Type::Int, shifted));
}

Value join_words(Builder& code, std::span<const Value> words) {
  if (words.size() == 1) return words[0];
  if (words.size() == 2) return code.make(Op::MakeWords2, {words[0], words[1]});
  return code.make(Op::MakeWords4, {words[0], words[1], words[2], words[3]});
}

Value pack(Builder& code, DType dtype, std::span<const Value> values) {
  const std::size_t size = size_of(dtype);
  std::vector<Value> words;
  for (std::size_t lane = 0; lane < values.size(); lane += std::max<std::size_t>(4 / size, 1)) {
    const Value value = values[lane];
    if (size < 4) {
      words.push_back(pack_word(code, dtype, values.subspan(lane, std::min(4 / size, values.size() - lane))));
    } else if (size == 4) {
      words.push_back(is_float(dtype) ? code.reinterpret(Type::UInt, value)
                                      : code.convert(Type::UInt, value));
    } else {
      const Value bits = is_float(dtype) ? code.reinterpret(Type::Long, value) : value;
      words.insert(words.end(), {code.make(Op::LowWord, {bits}), code.make(Op::HighWord, {bits})});
    }
  }
  return join_words(code, words);
}

Value zero_words(Builder& code, int64_t bytes) {
  return join_words(code, std::vector(ceil_div(bytes, 4), code.integer(Type::UInt, 0)));
}

Value masked_load(Builder& code, Value address, int64_t bytes, Value mask) {
  const Value words = code.make(Op::Load, {address}, bytes, words_type(bytes));
  return mask.known() == 1 ? words : code.select(mask, words, zero_words(code, bytes));
}

}  // namespace ingot::gpu
