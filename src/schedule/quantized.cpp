#include "schedule/quantized.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "schedule/kernel.h"

namespace ingot::schedule {
namespace {

using ir::ElementOp;

bool is_applied(const Expr& expr, ElementOp op) { return expr.kind == Expr::Kind::Apply && expr.op == op; }

bool is_single_or_half(DType dtype) { return dtype == DType::Float32 || is_half(dtype); }

bool widens_integer(const Body& body, const Expr& expr) {
  return expr.kind == Expr::Kind::Cast && is_single_or_half(expr.dtype) &&
         !is_float(body[expr.operands[0]].dtype);
}

/// What applying `op` with a literal makes of a field.
std::optional<BitField> field_after(BitField field, ElementOp op, int64_t literal) {
  constexpr int64_t kLargestLiteral = 255;
  if (literal < 0 || literal > kLargestLiteral) return std::nullopt;
  const int number = static_cast<int>(literal);
  if (op == ElementOp::Sub) {
    field.offset -= number;
  } else if (op == ElementOp::ShiftRight && number < field.bits && field.offset % (1 << number) == 0) {
    field = {field.load, field.shift + number, field.bits - number, field.flip >> number,
             field.offset >> number};
  } else if (op == ElementOp::And && number <= field.mask() && std::has_single_bit(number + 1U) &&
             field.offset % (number + 1) == 0) {
    field = {field.load, field.shift, std::popcount(static_cast<unsigned>(number)), field.flip & number, 0};
  } else if (op == ElementOp::Xor && number <= field.mask() && field.offset == 0) {
    field.flip ^= number;
  } else {
    return std::nullopt;
  }
  return field;
}

std::optional<BitField> as_bit_field(const Body& body, ExprId id) {
  const Expr& expr = body[id];
  if (is_float(expr.dtype) || expr.dtype == DType::Bool) return std::nullopt;
  std::optional<BitField> field;
  if (expr.kind == Expr::Kind::Load && expr.dtype == DType::UInt8) {
    field = {.load = id};
  } else if (expr.kind == Expr::Kind::Load && expr.dtype == DType::Int8) {
    field = {.load = id, .flip = 128, .offset = -128};
  } else if (expr.kind == Expr::Kind::Cast) {
    field = as_bit_field(body, expr.operands[0]);
  } else if (expr.kind == Expr::Kind::Apply && ir::arity(expr.op) == 2 &&
             body[expr.operands[1]].kind == Expr::Kind::Literal) {
    field = as_bit_field(body, expr.operands[0]);
    if (field) field = field_after(*field, expr.op, body[expr.operands[1]].literal.to_int());
  }
  // It must neither wrap in this dtype nor need more digits than bfloat16 has.
  const bool fits = field && field->offset >= std::max<int64_t>(lowest_value(expr.dtype).to_int(), -256) &&
                    field->offset + field->mask() <= highest_value(expr.dtype).to_int();
  return fits ? field : std::nullopt;
}

std::optional<BitField> as_widened_field(const Body& body, ExprId id) {
  return widens_integer(body, body[id]) ? as_bit_field(body, body[id].operands[0]) : std::nullopt;
}

std::optional<QuantizedWeight> as_quantized_weight(const Body& body, ExprId id) {
  const Expr& weight = body[without_widening(body, id)];
  if (!is_applied(weight, ElementOp::Mul)) return std::nullopt;
  const Expr& steps = body[weight.operands[0]];
  if (!widens_integer(body, is_applied(steps, ElementOp::Sub) ? body[steps.operands[0]] : steps))
    return std::nullopt;
  return QuantizedWeight{id, weight.operands[0], weight.operands[1]};
}

std::optional<QuantizedProduct> as_quantized_product(const Body& body, ExprId reduction) {
  const Expr& term = body[body[reduction].operands[0]];
  if (body[reduction].reduction != ir::ReduceOp::Sum || term.dtype != DType::Float32 ||
      !is_applied(term, ElementOp::Mul)) {
    return std::nullopt;
  }
  for (const int side : {1, 0}) {
    if (const auto weight = as_quantized_weight(body, term.operands[side]))
      return QuantizedProduct{reduction, term.operands[1 - side], *weight};
  }
  return std::nullopt;
}

std::optional<ScaledBytes> as_scaled_bytes(const Body& body, ExprId id) {
  const auto peel = [&](ElementOp op) {
    if (!is_applied(body[id], op) || (body.variables(body[id].operands[1]) >> kDepth & 1U) != 0)
      return kNoExpr;
    return body[std::exchange(id, body[id].operands[0])].operands[1];
  };
  const ExprId scale = peel(ElementOp::Mul);
  const ExprId zero = peel(ElementOp::Sub);
  if (!widens_integer(body, body[id])) return std::nullopt;
  const ExprId bytes = body[id].operands[0];
  if (body[bytes].dtype != DType::Int8 && body[bytes].dtype != DType::UInt8) return std::nullopt;
  return ScaledBytes{bytes, zero, scale};
}

}  // namespace

std::optional<Steps> as_steps(const Body& body, ExprId id) {
  const Expr& expr = body[id];
  const bool has_zero = is_applied(expr, ElementOp::Sub) && as_widened_field(body, expr.operands[1]);
  const std::optional<BitField> field = as_widened_field(body, has_zero ? expr.operands[0] : id);
  if (!field) return std::nullopt;
  return Steps{*field, has_zero ? expr.operands[1] : kNoExpr};
}

ExprId without_widening(const Body& body, ExprId id) {
  const Expr& expr = body[id];
  const bool widens =
      expr.kind == Expr::Kind::Cast && expr.dtype == DType::Float32 && is_half(body[expr.operands[0]].dtype);
  return widens ? expr.operands[0] : id;
}

Quantization find_quantization(const Kernel& kernel) {
  const Body& body = kernel.body;
  Quantization found;
  if (kernel.is<Contraction>() && kernel.as<Contraction>().reads_bytes) {
    found.left_bytes = as_scaled_bytes(body, kernel.as<Contraction>().left);
    found.right_bytes = as_scaled_bytes(body, kernel.as<Contraction>().right);
  }
  for (const ExprId operand : kernel.operands()) {
    if (const auto weight = as_quantized_weight(body, operand)) found.operands.push_back(*weight);
  }
  for (ExprId id = 0; id < body.size(); ++id) {
    if (body[id].kind != Expr::Kind::Reduce) continue;
    if (const auto product = as_quantized_product(body, id)) found.products.push_back(*product);
  }
  return found;
}

const QuantizedWeight* Quantization::operand(ExprId value) const {
  for (const QuantizedWeight& weight : operands) {
    if (weight.value == value) return &weight;
  }
  return nullptr;
}

const QuantizedProduct* Quantization::product(ExprId reduction) const {
  for (const QuantizedProduct& found : products) {
    if (found.reduction == reduction) return &found;
  }
  return nullptr;
}

}  // namespace ingot::schedule
