#include "ir/element_op.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"

namespace ingot::ir {
namespace {

constexpr auto kElementOpNames = std::to_array<std::string_view>(
    {"neg",        "abs",         "not",   "floor", "ceil",  "trunc", "round",   "sqrt", "rsqrt", "exp",
     "expm1",      "log",         "log1p", "sin",   "cos",   "tan",   "asin",    "acos", "atan",  "sinh",
     "cosh",       "tanh",        "asinh", "acosh", "atanh", "erf",   "sigmoid", "pow",  "atan2", "copysign",
     "add",        "sub",         "mul",   "div",   "rem",   "min",   "max",     "and",  "or",    "xor",
     "shift_left", "shift_right", "eq",    "ne",    "lt",    "le",    "select"});
static_assert(kElementOpNames.size() == static_cast<std::size_t>(ElementOp::Select) + 1);

double evaluate_float(ElementOp op, double a, double b) {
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
    case ElementOp::Max: return std::isnan(b) ? b : std::max(a, b);
    default: fail("{} does not take floats", name_of(op));
  }
}

/// Computes without sign, where overflow wraps; the caller narrows the result.
std::uint64_t evaluate_integer(ElementOp op, DType dtype, int64_t a, int64_t b) {
  const auto left = static_cast<std::uint64_t>(a);
  const auto right = static_cast<std::uint64_t>(b);
  switch (op) {
    case ElementOp::Neg: return -left;
    case ElementOp::Abs: return a < 0 ? -left : left;
    case ElementOp::Not: return dtype == DType::Bool ? left ^ 1U : ~left;
    case ElementOp::Add: return left + right;
    case ElementOp::Sub: return left - right;
    case ElementOp::Mul: return left * right;
    case ElementOp::Div:
      if (b == -1) return -left;
      return b == 0 ? 0 : a / b;
    case ElementOp::Rem: return b == 0 || b == -1 ? 0 : a % b;
    case ElementOp::Min: return std::min(a, b);
    case ElementOp::Max: return std::max(a, b);
    case ElementOp::And: return left & right;
    case ElementOp::Or: return left | right;
    case ElementOp::Xor: return left ^ right;
    case ElementOp::ShiftLeft: return right < 64 ? left << right : 0;
    case ElementOp::ShiftRight: return a >> std::min<std::uint64_t>(right, 63);
    default: fail("{} does not take {}", name_of(op), name_of(dtype));
  }
}

template <class T>
bool evaluate_comparison(ElementOp op, T a, T b) {
  switch (op) {
    case ElementOp::Eq: return a == b;
    case ElementOp::Ne: return a != b;
    case ElementOp::Lt: return a < b;
    default: return a <= b;
  }
}

}  // namespace

bool accepts(ElementOp op, DType dtype) {
  if (!is_computable(dtype)) return false;
  if (op >= ElementOp::Eq) return true;
  if (op >= ElementOp::ShiftLeft) return !is_float(dtype) && dtype != DType::Bool;
  if (op >= ElementOp::And || op == ElementOp::Not) return !is_float(dtype);
  if (op >= ElementOp::Floor && op <= ElementOp::CopySign) return is_float(dtype);
  return dtype != DType::Bool;
}

std::string_view name_of(ElementOp op) { return kElementOpNames[static_cast<std::size_t>(op)]; }

std::string_view name_of(ReduceOp op) {
  constexpr auto kNames = std::to_array<std::string_view>({"sum", "product", "min", "max"});
  return kNames[static_cast<std::size_t>(op)];
}

Scalar evaluate(ElementOp op, DType dtype, std::span<const Scalar> operands) {
  if (op == ElementOp::Select) return operands[operands[0].to_bool() ? 1 : 2].cast(dtype);
  const Scalar a = operands.front();
  const Scalar b = operands[arity(op) - 1];
  if (is_comparison(op)) {
    return is_float(dtype) ? evaluate_comparison(op, a.to_double(), b.to_double())
                           : evaluate_comparison(op, a.to_int(), b.to_int());
  }
  if (is_float(dtype)) return Scalar(evaluate_float(op, a.to_double(), b.to_double())).cast(dtype);
  return Scalar(evaluate_integer(op, dtype, a.to_int(), b.to_int())).cast(dtype);
}

Scalar identity_of(ReduceOp op, DType dtype) {
  switch (op) {
    case ReduceOp::Sum: return Scalar(0).cast(dtype);
    case ReduceOp::Product: return Scalar(1).cast(dtype);
    case ReduceOp::Min: return highest_value(dtype);
    default: return lowest_value(dtype);
  }
}

ElementOp combiner_of(ReduceOp op, DType dtype) {
  const bool logical = dtype == DType::Bool;
  switch (op) {
    case ReduceOp::Sum: return logical ? ElementOp::Or : ElementOp::Add;
    case ReduceOp::Product: return logical ? ElementOp::And : ElementOp::Mul;
    case ReduceOp::Min: return logical ? ElementOp::And : ElementOp::Min;
    default: return logical ? ElementOp::Or : ElementOp::Max;
  }
}

}  // namespace ingot::ir
