#include "gpu/code/printer.h"

#include <bit>
#include <cmath>

#include "core/fail.h"

namespace ingot::gpu {
namespace {

/// Empty for what is not printed between its operands.
std::string_view symbol_of(const Node& node) {
  switch (node.op) {
    case Op::Add: return "+";
    case Op::Subtract: return "-";
    case Op::Multiply: return "*";
    case Op::Divide: return is_real(node.type) ? "/" : "";
    case Op::BitAnd: return "&";
    case Op::BitOr: return "|";
    case Op::BitXor: return "^";
    case Op::ShiftLeft: return "<<";
    case Op::ShiftRight: return ">>";
    case Op::And: return "&&";
    case Op::Or: return "||";
    case Op::Equal: return "==";
    case Op::NotEqual: return "!=";
    case Op::Less: return "<";
    case Op::LessEqual: return "<=";
    default: return "";
  }
}

/// Empty for what is not a call of a function of the prelude with the node's operands.
std::string function_of(const Node& node) {
  const auto dtype = [&] { return name_of(static_cast<DType>(node.immediate)); };
  switch (node.op) {
    case Op::Divide: return "quotient";
    case Op::Remainder: return "modulo";
    case Op::InRange: return "in_range";
    case Op::Unary:
    case Op::Binary: return fmt::format("op_{}", ir::name_of(static_cast<ir::ElementOp>(node.immediate)));
    case Op::Narrow: return fmt::format("to_{}", dtype());
    case Op::UnknownZero: return "unknown_zero";
    case Op::Truncate: return "to_int64";
    case Op::CheckedIndex: return "checked_index";
    case Op::SoftmaxExp: return "softmax_exp";
    case Op::Reciprocal: return "reciprocal";
    case Op::FieldValue: return "field_value";
    case Op::Reinterpret:
      if (node.type == Type::Float) return "uintBitsToFloat";
      if (node.type == Type::UInt) return "floatBitsToUint";
      return node.type == Type::Double ? "bits_to_double" : "double_to_bits";
    case Op::MakeWords2: return "make_uvec2";
    case Op::MakeWords4: return "make_uvec4";
    case Op::JoinWords: return "make_i64";
    case Op::LowWord: return "low_word";
    case Op::HighWord: return "high_word";
    case Op::PackHalves: return fmt::format("pack_{}", dtype());
    case Op::LowHalf: return fmt::format("{}_low", dtype());
    case Op::HighHalf: return fmt::format("{}_high", dtype());
    case Op::Load: return fmt::format("load_{}", node.immediate);
    case Op::Store: return fmt::format("store_{}", node.immediate);
    case Op::Prefetch: return "prefetch";
    case Op::LoadShared: return fmt::format("load_shared_{}", node.immediate);
    case Op::StoreShared: return "store_shared_8";
    case Op::ShuffleXor: return "shuffle_xor";
    case Op::SyncSubgroup: return "sync_subgroup";
    case Op::SyncWorkgroup: return "sync_workgroup";
    case Op::AwaitInputs: return "await_inputs";
    default: return "";
  }
}

std::string long_text(int64_t bits) {
  const auto word = [&](int shift) {
    return static_cast<std::uint32_t>(static_cast<std::uint64_t>(bits) >> shift);
  };
  return fmt::format("make_i64({:#x}u, {:#x}u)", word(0), word(32));
}

}  // namespace

std::string_view Printer::type_name(Type type) const {
  switch (type) {
    case Type::Void: break;
    case Type::Bool: return "bool";
    case Type::Int: return "int";
    case Type::UInt: return "uint";
    case Type::Long: return "i64";
    case Type::Index: return code_.has_wide_indices ? "i64" : "int";
    case Type::Float: return "float";
    case Type::Double: return "double";
    case Type::Pointer: return "pointer";
    case Type::Words2: return "uvec2";
    case Type::Words4: return "uvec4";
    case Type::LeftMatrix: return "LeftMatrix";
    case Type::RightMatrix: return "RightMatrix";
    case Type::SumMatrix: return "SumMatrix";
  }
  return "void";
}

std::string Printer::variable_name(std::size_t slot) const {
  // The underscore keeps a name apart from those of types, such as i64.
  return fmt::format("{}_{}", code_.variables[slot].name, slot);
}

std::string Printer::parameter_name(const Parameter& parameter) {
  if (parameter.kind == Parameter::Kind::Faults) return "faults";
  return fmt::format("{}{}", parameter.kind == Parameter::Kind::Size ? 'n' : 'p', parameter.slot);
}

std::string_view Printer::parameter_type(const Parameter& parameter) const {
  return type_name(parameter.kind == Parameter::Kind::Size ? Type::Index : Type::Pointer);
}

std::string Printer::literal(Type type, int64_t bits) const {
  if (type == Type::Bool) return bits != 0 ? "true" : "false";
  if (type == Type::UInt) return fmt::format("{:#x}u", static_cast<std::uint32_t>(bits));
  if (type == Type::Double) return fmt::format("bits_to_double({})", long_text(bits));
  if (type == Type::Float) {
    const auto single = static_cast<float>(std::bit_cast<double>(bits));
    const auto word = std::bit_cast<std::uint32_t>(single);
    if (word == 0) return "0.0f";
    if (!std::isnormal(single)) return fmt::format("uintBitsToFloat({:#x}u)", word);
    return single > 0 ? fmt::format("{:.9e}f", single) : fmt::format("({:.9e}f)", single);
  }
  const bool is_short = bits >= -INT32_MAX && bits <= INT32_MAX;
  if (type_name(type) == type_name(Type::Long))
    return is_short ? fmt::format("i64({})", bits) : long_text(bits);
  if (!is_short) return fmt::format("int({:#x}u)", static_cast<std::uint32_t>(bits));
  return bits >= 0 ? std::to_string(bits) : fmt::format("({})", bits);
}

const Node& Printer::without_idle_conversions(NodeId id) const {
  const Node& node = code_[id];
  const bool is_idle =
      node.op == Op::Convert && type_name(node.type) == type_name(code_[node.operands[0]].type);
  return is_idle ? without_idle_conversions(node.operands[0]) : node;
}

std::string Printer::term(const Node& node, int position) const {
  const Node& inner = without_idle_conversions(node.operands[position]);
  const bool is_compound = !symbol_of(inner).empty() || inner.op == Op::Select || inner.op == Op::Negate;
  return is_compound ? "(" + text_of(inner) + ")" : text_of(inner);
}

std::string Printer::infix(std::string_view symbol, const Node& node) const {
  const auto side = [&](int position) {
    const Op inner = without_idle_conversions(node.operands[position]).op;
    const bool is_sum = node.op == Op::Add || node.op == Op::Subtract;
    const bool binds_tighter = is_sum && (inner == Op::Multiply || (inner == Op::Add && position == 0));
    return binds_tighter ? operand(node, position) : term(node, position);
  };
  return fmt::format("{} {} {}", side(0), symbol, side(1));
}

std::string Printer::call(std::string_view function, const Node& node) const {
  std::string text(function);
  text += '(';
  for (int i = 0; i < kMostOperands && node.operands[i] != kNoNode; ++i)
    text.append(i > 0 ? ", " : "").append(operand(node, i));
  return text + ')';
}

std::string Printer::declaration(const Node& node) const {
  const Variable& variable = code_.variables[code_[node.operands[0]].immediate];
  std::string text = fmt::format("{}{} {}", variable.kind == Variable::Kind::Constant ? "const " : "",
                                 type_name(variable.type), operand(node, 0));
  if (variable.count > 0) text += fmt::format("[{}]", variable.count);
  return node.operands[1] == kNoNode ? text : text + " = " + operand(node, 1);
}

std::string Printer::text_of(const Node& node) const {
  const auto slot = static_cast<std::size_t>(node.immediate);
  switch (node.op) {
    case Op::Literal: return literal(node.type, node.immediate);
    case Op::Size:
      return !code_.sizes[slot].is_constant() ? parameter_name({Parameter::Kind::Size, slot})
                                              : literal(Type::Index, code_.sizes[slot].traced());
    case Op::Variable: return variable_name(slot);
    case Op::Buffer: return parameter_name({Parameter::Kind::Buffer, slot});
    case Op::Faults: return parameter_name({Parameter::Kind::Faults});
    case Op::Thread: return "thread_id";
    case Op::Subgroup: return "subgroup_id";
    case Op::Workgroup: return "workgroup_id";
    case Op::Element: return fmt::format("{}[{}]", operand(node, 0), operand(node, 1));
    case Op::Negate: return "-" + term(node, 0);
    case Op::BitNot: return "~" + term(node, 0);
    case Op::Not: return "!" + term(node, 0);
    case Op::Select: return fmt::format("{} ? {} : {}", term(node, 0), term(node, 1), term(node, 2));
    case Op::Convert:
      return type_name(node.type) == type_name(code_[node.operands[0]].type)
                 ? operand(node, 0)
                 : call(type_name(node.type), node);
    case Op::Word: return fmt::format("{}.{}", term(node, 0), "xyzw"[slot]);
    case Op::Address: return fmt::format("offset({}, {}, {})", operand(node, 0), operand(node, 1), slot);
    case Op::Declare: return declaration(node);
    case Op::Assign: return operand(node, 0) + " = " + operand(node, 1);
    case Op::If: return fmt::format("if ({}) {{", operand(node, 0));
    case Op::Else: return "} else {";
    case Op::For:
      return fmt::format("{}for ({}; {}; {} = {}) {{", hint(static_cast<Unrolling>(slot)), declaration(node),
                         operand(node, 2), operand(node, 0), operand(node, 3));
    case Op::Scope: return "{";
    case Op::End: return "}";
    case Op::Continue: return "continue";
    case Op::Return: return "return";
    default: break;
  }
  if (const std::string_view symbol = symbol_of(node); !symbol.empty()) return infix(symbol, node);
  if (const std::string function = function_of(node); !function.empty()) return call(function, node);
  fail_device("a generated kernel uses the operation {}, which this device lacks; please report this",
              static_cast<int>(node.op));
}

std::string Printer::statements() const {
  std::string text;
  std::size_t depth = 1;
  for (const NodeId id : code_.statements) {
    const Op op = code_[id].op;
    if (closes_block(op)) --depth;
    text.append(2 * depth, ' ').append(text_of(code_[id]));
    text += opens_block(op) || closes_block(op) ? "\n" : ";\n";
    if (opens_block(op)) ++depth;
  }
  return text;
}

std::string_view float32_prelude() {
  return
#include "code/float32.h.in.inc"
      ;
}

std::string_view math_prelude() {
  return
#include "code/math.h.in.inc"
      ;
}

std::string_view common_prelude() {
  return
#include "code/prelude.h.in.inc"
      ;
}

}  // namespace ingot::gpu
