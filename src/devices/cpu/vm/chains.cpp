#include "devices/cpu/vm/chains.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace ingot::cpu {

using ir::ElementOp;
using schedule::Expr;
using schedule::ExprId;
using schedule::kNoExpr;

namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

bool is_byte(DType dtype) { return dtype == DType::Int8 || dtype == DType::UInt8; }
bool is_whole(float number) { return number == std::trunc(number); }
bool is_anything(ExprId /*id*/) { return true; }

}  // namespace

ChainFinder::ChainFinder(const schedule::Body& body, const TileAxes& axes, const Simd& simd)
    : body_(body), simd_(simd), row_bit_(1U << axes.row), use_counts_(body.size()), variation_(body.size()) {
  for (ExprId id = 0; id < body.size(); ++id) {
    const bool is_made_here = body[id].kind == Expr::Kind::Reduce || body[id].kind == Expr::Kind::Result;
    variation_[id] = is_made_here ? row_bit_ : body[id].index.variables();
    body[id].for_each_dependency([&](ExprId dependency) {
      ++use_counts_[dependency];
      variation_[id] |= variation_[dependency];
    });
  }
}

template <class Accepts>
ExprId ChainFinder::peel(ExprId& link, ExprId end, ElementOp op, const Accepts& accepts) const {
  const Expr& expr = body_[link];
  if (expr.kind != Expr::Kind::Apply || expr.op != op || (link != end && use_counts_[link] > 1))
    return kNoExpr;
  const int taken = accepts(expr.operands[1]) ? 1 : 0;
  if (taken == 0 && (op == ElementOp::Div || op == ElementOp::Sub || !accepts(expr.operands[0])))
    return kNoExpr;
  link = expr.operands[1 - taken];
  return expr.operands[taken];
}

float ChainFinder::number(ExprId id, float otherwise) const {
  const bool is_literal = id != kNoExpr && body_[id].kind == Expr::Kind::Literal;
  return is_literal ? static_cast<float>(body_[id].literal.to_double()) : otherwise;
}

void ChainFinder::peel_clamp(Chain& chain, ExprId end) const {
  constexpr float kInfinite = std::numeric_limits<float>::infinity();
  const auto is_number = [&](ExprId id) { return !std::isnan(number(id, kNan)); };
  chain.constants[1] = number(peel(chain.source, end, ElementOp::Min, is_number), kInfinite);
  chain.constants[0] = number(peel(chain.source, end, ElementOp::Max, is_number), -kInfinite);
}

Activation ChainFinder::peel_activation(Chain& chain) const {
  const auto operand = [&](ExprId id, ElementOp op, int which) {
    const bool applies = id != kNoExpr && body_[id].kind == Expr::Kind::Apply && body_[id].op == op;
    return applies ? body_[id].operands[which] : kNoExpr;
  };
  // The `x` of op(x, literal).
  const auto before = [&](ExprId id, ElementOp op, float literal) {
    return number(operand(id, op, 1), kNan) == literal ? operand(id, op, 0) : kNoExpr;
  };
  using enum ElementOp;
  const ExprId sixfold = before(chain.source, Div, 6);
  const ExprId product = sixfold != kNoExpr ? sixfold : chain.source;
  const ExprId first = operand(product, Mul, 0);
  const ExprId gate = operand(product, Mul, 1);
  const auto take = [&](ExprId x, ExprId gated, Activation activation) {
    if (x == kNoExpr || x != gated) return Activation::None;
    chain.source = x;
    return activation;
  };
  if (sixfold != kNoExpr)
    return take(first, before(before(before(gate, Min, 6), Max, 0), Add, 3), Activation::HardSwish);
  if (const ExprId x = operand(gate, Sigmoid, 0); x != kNoExpr) return take(first, x, Activation::Silu);
  return take(before(first, Mul, 0.5F),
              before(operand(before(gate, Add, 1), Erf, 0), Mul, std::numbers::sqrt2_v<float> / 2),
              Activation::Gelu);
}

std::optional<Chain> ChainFinder::find_quantizing(ExprId end) const {
  Chain chain{
      .function = simd_.quantize, .source = body_[end].operands[0], .scales = true, .writes_bytes = true};
  if (body_[chain.source].dtype != DType::Float32) return std::nullopt;
  peel_clamp(chain, end);
  const float low = chain.constants[0];
  const float high = chain.constants[1];
  chain.offset = peel(chain.source, end, ElementOp::Add, [&](ExprId id) {
    const Expr& zero = body_[id];
    return zero.kind == Expr::Kind::Cast ? !is_float(body_[zero.operands[0]].dtype)
                                         : is_whole(number(id, kNan));
  });
  const Expr& rounding = body_[chain.source];
  if (low < -128 || high > 255 || low > high || !is_whole(low) || !is_whole(high) ||
      rounding.kind != Expr::Kind::Apply || rounding.op != ElementOp::Round) {
    return std::nullopt;
  }
  chain.source = rounding.operands[0];
  chain.factor = peel(chain.source, end, ElementOp::Mul, is_anything);
  // A rectifier before that only raises the lower limit to the zero point.
  const float factor = number(chain.factor, kNan);
  const float zero = chain.offset == kNoExpr ? 0 : number(chain.offset, kNan);
  const auto is_zero = [&](ExprId id) { return number(id, kNan) == 0; };
  if (factor > 0 && std::isfinite(factor) && zero <= high &&
      peel(chain.source, end, ElementOp::Max, is_zero) != kNoExpr)
    chain.constants[0] = std::max(low, zero);
  if (std::isnan(factor) || std::isnan(zero)) return chain;
  if (const ExprId addend = peel(chain.source, end, ElementOp::Add, is_anything); addend != kNoExpr) {
    chain.function = simd_.quantize_sum;
    chain.factor = addend;
    chain.offset = kNoExpr;
    chain.constants = {chain.constants[0], high, factor, zero};
  }
  return chain;
}

std::optional<Chain> ChainFinder::find_dequantizing(ExprId end) const {
  Chain chain{.source = end, .scales = true, .reads_bytes = true};
  chain.factor = peel(chain.source, end, ElementOp::Mul, is_anything);
  chain.offset = peel(chain.source, end, ElementOp::Sub, is_anything);
  const Expr& widening = body_[chain.source];
  if (widening.kind != Expr::Kind::Cast || !is_byte(body_[widening.operands[0]].dtype)) return std::nullopt;
  chain.source = widening.operands[0];
  chain.function = simd_.dequantize(body_[chain.source].dtype);
  return chain;
}

std::optional<Chain> ChainFinder::find(ExprId end) const {
  if (body_[end].kind == Expr::Kind::Cast && is_byte(body_[end].dtype)) return find_quantizing(end);
  if (working_type(body_[end].dtype) != DType::Float32) return std::nullopt;
  if (const std::optional<Chain> chain = find_dequantizing(end)) return chain;
  Chain chain{.source = end};

  const auto is_same_for_rows = [&](ExprId id) { return (variation_[id] & row_bit_) == 0; };
  const auto peel_scale = [&](ExprId top) {
    chain.offset = peel(chain.source, top, ElementOp::Add, is_same_for_rows);
    chain.factor = peel(chain.source, top, ElementOp::Mul, is_same_for_rows);
    return chain.offset != kNoExpr || chain.factor != kNoExpr;
  };
  if (const Activation activation = peel_activation(chain); activation != Activation::None) {
    // Each of them reads its argument twice.
    if (use_counts_[chain.source] == 2) peel_scale(chain.source);
    chain.scales = true;
    chain.function = simd_.scale(activation);
    return chain;
  }

  // Within these limits neither the reciprocal nor the first estimate can overflow or vanish.
  const auto is_plain_divisor = [&](ExprId id) {
    return number(id, kNan) >= 1 && number(id, kNan) < 0x1p23F;
  };
  if (const ExprId divisor = peel(chain.source, end, ElementOp::Div, is_plain_divisor); divisor != kNoExpr) {
    chain.function = simd_.divide;
    chain.constants = {number(divisor, 1), 1 / number(divisor, 1)};
    return chain;
  }

  peel_clamp(chain, end);
  const bool clamps = chain.source != end;

  chain.scales = peel_scale(end);
  if (chain.source == end) return std::nullopt;
  if (chain.scales) {
    chain.function = simd_.scale(clamps ? Activation::Clamp : Activation::None);
  } else {
    chain.function = simd_.clamp;
  }
  return chain;
}

}  // namespace ingot::cpu
