#pragma once

#include <algorithm>
#include <cmath>

#include "ir/element_op.h"

namespace ingot::ir {

/// An operation on floats that gives a float, as the standard library computes it. With a constant `op` this
/// folds to its one case.
template <class T>
[[gnu::always_inline]] inline T apply_to_floats(ElementOp op, T a, T b) {
  switch (op) {
    case ElementOp::Neg: return -a;
    case ElementOp::Abs: return std::fabs(a);
    case ElementOp::Floor: return std::floor(a);
    case ElementOp::Ceil: return std::ceil(a);
    case ElementOp::Trunc: return std::trunc(a);
    case ElementOp::Round: return std::nearbyint(a);
    case ElementOp::Sqrt: return std::sqrt(a);
    case ElementOp::Rsqrt: return 1 / std::sqrt(a);
    case ElementOp::Exp: return std::exp(a);
    case ElementOp::Expm1: return std::expm1(a);
    case ElementOp::Log: return std::log(a);
    case ElementOp::Log1p: return std::log1p(a);
    case ElementOp::Sin: return std::sin(a);
    case ElementOp::Cos: return std::cos(a);
    case ElementOp::Tan: return std::tan(a);
    case ElementOp::Asin: return std::asin(a);
    case ElementOp::Acos: return std::acos(a);
    case ElementOp::Atan: return std::atan(a);
    case ElementOp::Sinh: return std::sinh(a);
    case ElementOp::Cosh: return std::cosh(a);
    case ElementOp::Tanh: return std::tanh(a);
    case ElementOp::Asinh: return std::asinh(a);
    case ElementOp::Acosh: return std::acosh(a);
    case ElementOp::Atanh: return std::atanh(a);
    case ElementOp::Erf: return std::erf(a);
    case ElementOp::Sigmoid: return 1 / (1 + std::exp(-a));
    case ElementOp::Pow: return std::pow(a, b);
    case ElementOp::Atan2: return std::atan2(a, b);
    case ElementOp::CopySign: return std::copysign(a, b);
    case ElementOp::Add: return a + b;
    case ElementOp::Sub: return a - b;
    case ElementOp::Mul: return a * b;
    case ElementOp::Div: return a / b;
    case ElementOp::Rem: return std::fmod(a, b);
    case ElementOp::Min: return std::isnan(b) ? b : std::min(a, b);
    default: return std::isnan(b) ? b : std::max(a, b);
  }
}

}  // namespace ingot::ir
