#include "gpu/writers/activations.h"

#include <array>

namespace ingot::gpu {
namespace {

bool applies(const schedule::Expr& expr, ir::ElementOp op) {
  return expr.kind == schedule::Expr::Kind::Apply && expr.op == op && expr.dtype != DType::Float64;
}

Value one_plus_erf(Builder& code, Value x) {
  // A minimax fit of log(erfc(t)) / t, highest power first. It falls for all t, so it needs no clamp.
  constexpr std::array kFit{-1.6355222573e-3, 1.8560848851e-2, -9.9866850515e-2, -6.3867593179e-1,
                            -1.1279756811};
  const Value t = code.let("magnitude", code.make(Op::Unary, {x}, ir::ElementOp::Abs));
  Value logarithm = t * code.real(kFit[0]);
  for (std::size_t i = 1; i < kFit.size(); ++i) logarithm = (logarithm + code.real(kFit[i])) * t;
  const Value tail = code.let("tail", code.make(Op::SoftmaxExp, {logarithm}));
  return code.select(x < 0, tail, 2 - tail);
}

Value sigmoid_of_negated(Builder& code, Value x) {
  return code.make(Op::Reciprocal, {code.make(Op::SoftmaxExp, {x}) + 1});
}

}  // namespace

std::optional<Activation> as_activation(const schedule::Body& body, schedule::ExprId id) {
  using ir::ElementOp;
  const schedule::Expr& expr = body[id];
  if (applies(expr, ElementOp::Sigmoid)) return Activation{Activation::Kind::Sigmoid, expr.operands[0]};
  if (!applies(expr, ElementOp::Add)) return std::nullopt;
  for (int side = 0; side < 2; ++side) {
    const schedule::Expr& one = body[expr.operands[side]];
    const schedule::Expr& other = body[expr.operands[1 - side]];
    if (one.kind != schedule::Expr::Kind::Literal || one.literal.to_double() != 1) continue;
    if (applies(other, ElementOp::Erf)) return Activation{Activation::Kind::OnePlusErf, other.operands[0]};
    if (applies(other, ElementOp::Tanh)) return Activation{Activation::Kind::OnePlusTanh, other.operands[0]};
  }
  return std::nullopt;
}

Value write_activation(Builder& code, Activation::Kind kind, Value x) {
  switch (kind) {
    case Activation::Kind::OnePlusErf: return one_plus_erf(code, x);
    case Activation::Kind::OnePlusTanh: return sigmoid_of_negated(code, x * code.real(-2)) * 2;
    case Activation::Kind::Sigmoid: break;
  }
  return sigmoid_of_negated(code, code.make(Op::Negate, {x}));
}

}  // namespace ingot::gpu
