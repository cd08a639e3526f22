// Elementwise nodes and fills. Operands are converted to the result's declared dtype.
#include <cmath>

#include "formats/mps/node.h"

namespace ingot::formats::mps {
namespace {

// clang-format off
namespace one_operand { enum : std::uint8_t { Input, Output, First, Second }; }
namespace two_operands { enum : std::uint8_t { Left, Right, Output, Attribute }; }
// clang-format on

constexpr std::string_view kStaleScalar =
    "an earlier delegate or export in the same process used the same scalar, and this one got its id";

ops::Argument converted_input(const Node& node) {
  return node.operand(one_operand::Input, node.type(one_operand::Output).dtype);
}

void emit_binary(const Node& node, DType dtype, std::optional<ops::Argument> attribute = {}) {
  using namespace two_operands;
  std::vector<ops::Argument> arguments{node.operand(Left, dtype), node.operand(Right, dtype)};
  if (attribute) arguments.push_back(*attribute);
  node.emit(std::move(arguments), Output, kStaleScalar);
}

/// A comparison's result does not tell in which dtype it compares.
DType compared_dtype(const Node& node) {
  using namespace two_operands;
  node.operand(Right);  // names a stale id as what it is
  const DType left = node.type(Left).dtype;
  const DType right = node.type(Right).dtype;
  if (left == right) return left;
  const auto is_constant = [&](int slot) { return node.translator.constant(node.integer(slot)) != nullptr; };
  if (is_float(left) && !is_constant(Left) && is_constant(Right) && node.type(Right).element_count() == 1) {
    return left;
  }
  return is_float(left) || is_float(right) ? DType::Float32 : DType::Int64;
}

void emit_factory(const Node& node, std::vector<ops::Argument> arguments, int output) {
  arguments.push_back({static_cast<int64_t>(node.type(output).dtype)});
  arguments.resize(arguments.size() + 3);  // layout, device, pin_memory
  node.emit(std::move(arguments), output);
}

}  // namespace

void unary(const Node& node) { node.emit({converted_input(node)}, one_operand::Output); }

void predicate(const Node& node) { node.emit({node.operand(one_operand::Input)}, one_operand::Output); }

void relu(const Node& node) {
  using namespace two_operands;
  node.emit({node.operand(Left, node.type(Output).dtype)}, Output);
}

void gelu(const Node& node) {
  const std::string_view approximation = node.fields.text(one_operand::First);
  node.emit({converted_input(node), {std::string(approximation.empty() ? "none" : approximation)}},
            one_operand::Output);
}

void leaky_relu(const Node& node) {
  node.emit({converted_input(node), {node.real(one_operand::First)}}, one_operand::Output);
}

void hardtanh(const Node& node) {
  using namespace one_operand;
  const DType dtype = node.type(Output).dtype;
  node.emit(
      {converted_input(node), number_for(node.real(First), dtype), number_for(node.real(Second), dtype)},
      Output);
}

void clamp(const Node& node) {
  const DType dtype = node.type(one_operand::Output).dtype;
  const auto bound = [&](int slot) {
    const double value = node.bounds.get<float>(slot);
    return std::isinf(value) && !is_float(dtype) ? ops::Argument{} : number_for(value, dtype);
  };
  node.emit({converted_input(node), bound(0), bound(1)}, one_operand::Output);
}

void binary(const Node& node) { emit_binary(node, node.type(two_operands::Output).dtype); }

void binary_with_alpha(const Node& node) {
  const DType dtype = node.type(two_operands::Output).dtype;
  emit_binary(node, dtype, number_for(node.real(two_operands::Attribute), dtype));
}

void divide(const Node& node) {
  const DType dtype = node.type(two_operands::Output).dtype;
  std::string rounding(node.fields.text(two_operands::Attribute));
  // Only floor_divide gives integers without naming a mode.
  if (rounding.empty() && !is_float(dtype)) rounding = "floor";
  emit_binary(node, dtype, rounding.empty() ? ops::Argument{} : ops::Argument{rounding});
}

void compare(const Node& node) {
  if (node.type(two_operands::Output).dtype != DType::Bool)
    fail("its result is not bool: the file is damaged");
  emit_binary(node, compared_dtype(node));
}

void where(const Node& node) {
  enum : std::uint8_t { Condition, IfTrue, IfFalse, Output };
  const DType dtype = node.type(Output).dtype;
  node.emit({node.operand(Condition, DType::Bool), node.operand(IfTrue, dtype), node.operand(IfFalse, dtype)},
            Output);
}

void cast(const Node& node) {
  using namespace one_operand;
  const ops::Argument input = node.operand(Input);
  if (node.integer(Input) != node.integer(Output)) return node.emit({input}, Output);
  // use_fp16 casts inputs and outputs in place. The values between stay declared float32, and so they stay
  // here: only products round their operands.
  node.translator.prefer_half_precision();
}

void full(const Node& node) {
  enum : std::uint8_t { Output = 1, Fill = 3 };
  const TensorType& type = node.type(Output);
  emit_factory(node, {list_argument(type.shape), number_for(node.real(Fill), type.dtype)}, Output);
}

void arange(const Node& node) {
  enum : std::uint8_t { Output, Start, End, Step };
  const TensorType& type = node.type(Output);
  const double start = node.real(Start);
  const double step = node.real(Step);
  // The limits were rounded to float32, which can change the count; the declared shape is the truth.
  const auto count = static_cast<double>(type.element_count());
  const double end = start + step * (is_float(type.dtype) && count > 0 ? count - 0.5 : count);
  const DType numbers = is_float(type.dtype) ? type.dtype : DType::Int64;
  emit_factory(node, {number_for(start, numbers), number_for(end, numbers), number_for(step, numbers)},
               Output);
}

}  // namespace ingot::formats::mps
