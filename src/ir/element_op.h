#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/scalar.h"

namespace ingot::ir {

/// Operands share one dtype, which is also the result's, except that comparisons give bool and Select's
/// first operand is bool. Half precision computes in float32. Integers wrap.
enum class ElementOp : std::uint8_t {
  Neg,  // not bool
  Abs,  // not bool
  Not,  // bitwise on integers, logical on bool; so are And, Or and Xor
  // Floats only, from here to Sigmoid.
  Floor,
  Ceil,
  Trunc,
  Round,  // ties to even
  Sqrt,
  Rsqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Sigmoid,

  Pow,       // floats only
  Atan2,     // floats only
  CopySign,  // floats only
  Add,       // not bool, from here to Max
  Sub,
  Mul,
  Div,  // integers truncate, and give 0 for a divisor of 0
  Rem,  // has the dividend's sign; integers give 0 for a divisor of 0
  Min,  // NaN wins, in Max too
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,   // integers only; a count outside the width shifts everything out
  ShiftRight,  // arithmetic
  Eq,
  Ne,
  Lt,
  Le,

  Select,  // condition, if true, if false
};

/// NaN wins in Min and Max. Bool takes only those two, as "all" and "any".
enum class ReduceOp : std::uint8_t { Sum, Product, Min, Max };

constexpr int arity(ElementOp op) { return op == ElementOp::Select ? 3 : op >= ElementOp::Pow ? 2 : 1; }
constexpr bool is_comparison(ElementOp op) { return op >= ElementOp::Eq && op <= ElementOp::Le; }
bool accepts(ElementOp op, DType dtype);
/// In lower case, and for the mathematical functions as C names them.
std::string_view name_of(ElementOp op);
std::string_view name_of(ReduceOp op);

/// The definition of each operation: exact, or computed in double, then cast to the result's dtype.
/// `dtype` is that of the last operand.
Scalar evaluate(ElementOp op, DType dtype, std::span<const Scalar> operands);

Scalar identity_of(ReduceOp op, DType dtype);
ElementOp combiner_of(ReduceOp op, DType dtype);

}  // namespace ingot::ir
