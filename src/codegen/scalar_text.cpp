#include "codegen/scalar_text.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <vector>

namespace ingot::codegen {
namespace {

using ir::ElementOp;

bool is_narrow_integer(DType dtype) {
  return dtype == DType::UInt8 || dtype == DType::Int8 || dtype == DType::Int16;
}

/// Wraps or rounds a register's value to what `dtype` can hold.
std::string narrowed(DType dtype, const std::string& value) {
  return is_narrow_integer(dtype) || is_half(dtype) ? fmt::format("to_{}({})", name_of(dtype), value) : value;
}

std::string_view infix_symbol(ElementOp op, DType dtype) {
  const bool logical = dtype == DType::Bool;
  switch (op) {
    case ElementOp::Add: return is_float(dtype) ? "+" : "";
    case ElementOp::Sub: return is_float(dtype) ? "-" : "";
    case ElementOp::Mul: return is_float(dtype) ? "*" : "";
    case ElementOp::And: return logical ? "&&" : "&";
    case ElementOp::Or: return logical ? "||" : "|";
    case ElementOp::Xor: return logical ? "!=" : "^";
    case ElementOp::Eq: return "==";
    case ElementOp::Ne: return "!=";
    case ElementOp::Lt: return "<";
    case ElementOp::Le: return "<=";
    default: return "";
  }
}

std::string bits_text(int64_t bits) {
  const auto word = [&](int shift) {
    return static_cast<std::uint32_t>(static_cast<std::uint64_t>(bits) >> shift);
  };
  return fmt::format("make_i64({:#x}u, {:#x}u)", word(0), word(32));
}

/// One 32-bit word, or less, of elements narrower than that.
std::string pack_word(DType dtype, std::span<const std::string> values) {
  if (is_half(dtype)) {
    return fmt::format("pack_{}({}, {})", name_of(dtype), values[0], values.size() > 1 ? values[1] : "0.0f");
  }
  const std::size_t bits = 8 * size_of(dtype);
  std::string word;
  for (std::size_t lane = 0; lane < values.size(); ++lane) {
    word += fmt::format("{}(uint({}) & {:#x}u) << {}", lane > 0 ? " | " : "", values[lane], (1U << bits) - 1,
                        lane * bits);
  }
  return word;
}

}  // namespace

std::string_view register_type(DType dtype) {
  if (dtype == DType::Bool) return "bool";
  if (is_float(dtype)) return dtype == DType::Float64 ? "double" : "float";
  return dtype == DType::Int64 ? "i64" : "int";
}

int register_bytes(DType dtype) { return size_of(dtype) == 8 ? 8 : 4; }

std::string literal_text(DType dtype, Scalar value) {
  if (dtype == DType::Bool) return value.to_bool() ? "true" : "false";
  if (dtype == DType::Float64) return fmt::format("bits_to_double({})", bits_text(value.cast(dtype).bits()));
  if (is_float(dtype)) {
    const auto single = static_cast<float>(value.to_double());
    if (std::isnormal(single)) return fmt::format("({:.9e}f)", single);
    return fmt::format("uintBitsToFloat({:#x}u)", std::bit_cast<std::uint32_t>(single));
  }
  if (dtype == DType::Int64) return bits_text(value.to_int());
  return fmt::format("int({:#x}u)", static_cast<std::uint32_t>(value.to_int()));
}

std::string apply_text(ElementOp op, DType dtype, std::span<const std::string> operands) {
  if (op == ElementOp::Select) return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (const std::string_view symbol = infix_symbol(op, dtype); !symbol.empty()) {
    // GLSL does not order bools.
    if (dtype == DType::Bool && ir::is_comparison(op))
      return fmt::format("int({}) {} int({})", operands[0], symbol, operands[1]);
    if (dtype == DType::Int64 && ir::is_comparison(op))
      return fmt::format("comparable({}) {} comparable({})", operands[0], symbol, operands[1]);
    return fmt::format("{} {} {}", operands[0], symbol, operands[1]);
  }
  if (op == ElementOp::Neg && is_float(dtype)) return "-" + operands[0];
  if (op == ElementOp::Not)
    return dtype == DType::Bool ? "!" + operands[0] : narrowed(dtype, "~" + operands[0]);

  const std::string function = fmt::format("op_{}", ir::name_of(op));
  const std::string call = operands.size() == 1
                               ? fmt::format("{}({})", function, operands[0])
                               : fmt::format("{}({}, {})", function, operands[0], operands[1]);
  return is_float(dtype) ? call : narrowed(dtype, call);
}

std::string combine_text(ir::ReduceOp op, DType dtype, const std::string& a, const std::string& b) {
  return apply_text(ir::combiner_of(op, dtype), dtype, std::array{a, b});
}

std::string cast_text(DType from, DType to, const std::string& value) {
  if (to == DType::Bool) return fmt::format("{} != {}(0)", value, register_type(from));
  // Through int64, so that a float beyond a narrow type's range wraps as it does on the CPU.
  const std::string source = is_float(from) && !is_float(to) ? fmt::format("to_int64({})", value) : value;
  if (register_type(from) == register_type(to)) return narrowed(to, source);
  return narrowed(to, fmt::format("{}({})", register_type(to), source));
}

std::string word_text(const std::string& words, int64_t bytes, std::size_t position) {
  return bytes <= 4 ? words : words + '.' + "xyzw"[position];
}

std::string unpack_text(DType dtype, const std::string& words, int64_t bytes, int lane) {
  const std::size_t byte = lane * size_of(dtype);
  const std::string bits = word_text(words, bytes, byte / 4);
  if (size_of(dtype) == 8) {
    const std::string both = fmt::format("make_i64({}, {})", bits, word_text(words, bytes, byte / 4 + 1));
    return dtype == DType::Int64 ? both : fmt::format("bits_to_double({})", both);
  }
  if (dtype == DType::Float32) return fmt::format("uintBitsToFloat({})", bits);
  if (is_half(dtype)) return fmt::format("{}_{}({})", name_of(dtype), lane % 2 == 0 ? "low" : "high", bits);
  if (dtype == DType::Bool) return fmt::format("({} >> {} & 255u) != 0u", bits, byte % 4 * 8);
  return narrowed(dtype, fmt::format("int({} >> {})", bits, byte % 4 * 8));
}

std::string pack_text(DType dtype, std::span<const std::string> values) {
  const std::size_t size = size_of(dtype);
  std::vector<std::string> words;
  if (size < 4) {
    for (std::size_t lane = 0; lane < values.size(); lane += 4 / size) {
      words.push_back(pack_word(dtype, values.subspan(lane, std::min(4 / size, values.size() - lane))));
    }
  } else {
    for (const std::string& value : values) {
      if (size == 4) {
        words.push_back(fmt::format("{}({})", dtype == DType::Float32 ? "floatBitsToUint" : "uint", value));
        continue;
      }
      const std::string bits = dtype == DType::Int64 ? value : fmt::format("double_to_bits({})", value);
      words.push_back(fmt::format("low_word({})", bits));
      words.push_back(fmt::format("high_word({})", bits));
    }
  }
  if (words.size() == 1) return words[0];
  if (words.size() == 2) return fmt::format("make_uvec2({}, {})", words[0], words[1]);
  return fmt::format("make_uvec4({}, {}, {}, {})", words[0], words[1], words[2], words[3]);
}

std::string_view words_type(int64_t bytes) { return bytes == 16 ? "uvec4" : bytes == 8 ? "uvec2" : "uint"; }

std::string_view zero_words(int64_t bytes) {
  return bytes == 16 ? "make_uvec4(0u, 0u, 0u, 0u)" : bytes == 8 ? "make_uvec2(0u, 0u)" : "0u";
}

}  // namespace ingot::codegen
