#include "ir/element_op.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.h"
#include "ir/float_ops.h"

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
  if (op == ElementOp::Not || op > ElementOp::Max) fail("{} does not take floats", name_of(op));
  return apply_to_floats(op, a, b);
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
