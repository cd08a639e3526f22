#include "devices/cpu/vm/chains.h"

#include <cmath>
#include <limits>

namespace ingot::cpu {

using ir::ElementOp;
using schedule::Expr;
using schedule::ExprId;
using schedule::kNoExpr;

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
  if (taken == 0 && (op == ElementOp::Div || !accepts(expr.operands[0]))) return kNoExpr;
  link = expr.operands[1 - taken];
  return expr.operands[taken];
}

std::optional<Chain> ChainFinder::find(ExprId end) const {
  if (working_type(body_[end].dtype) != DType::Float32) return std::nullopt;
  const auto number = [&](ExprId id, float otherwise) {
    const bool is_literal = id != kNoExpr && body_[id].kind == Expr::Kind::Literal;
    return is_literal ? static_cast<float>(body_[id].literal.to_double()) : otherwise;
  };
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  constexpr float kInfinite = std::numeric_limits<float>::infinity();
  Chain chain{.source = end};

  // Within these limits neither the reciprocal nor the first estimate can overflow or vanish.
  const auto is_plain_divisor = [&](ExprId id) {
    return number(id, kNan) >= 1 && number(id, kNan) < 0x1p23F;
  };
  if (const ExprId divisor = peel(chain.source, end, ElementOp::Div, is_plain_divisor); divisor != kNoExpr) {
    chain.function = simd_.divide;
    chain.constants = {number(divisor, 1), 1 / number(divisor, 1)};
    return chain;
  }

  const auto is_number = [&](ExprId id) { return !std::isnan(number(id, kNan)); };
  chain.constants[1] = number(peel(chain.source, end, ElementOp::Min, is_number), kInfinite);
  chain.constants[0] = number(peel(chain.source, end, ElementOp::Max, is_number), -kInfinite);
  const bool clamps = chain.source != end;

  const auto is_same_for_rows = [&](ExprId id) { return (variation_[id] & row_bit_) == 0; };
  chain.offset = peel(chain.source, end, ElementOp::Add, is_same_for_rows);
  chain.factor = peel(chain.source, end, ElementOp::Mul, is_same_for_rows);
  chain.scales = chain.offset != kNoExpr || chain.factor != kNoExpr;
  if (chain.source == end) return std::nullopt;
  if (chain.scales) {
    chain.function = clamps ? simd_.scale_and_clamp : simd_.scale;
  } else {
    chain.function = simd_.clamp;
  }
  return chain;
}

}  // namespace ingot::cpu
