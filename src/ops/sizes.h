#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

// What an export assumed about the sizes of a function's inputs.
namespace ingot::ops {

/// One step of an expression. A number or a symbol pushes its value; an operation replaces its operands.
struct SizeTerm {
  // clang-format off
  enum class Kind : std::uint8_t {
    Number, Symbol,
    Add, Subtract, Multiply, FloorDivide, Modulo, Divide, Power, Min, Max,
    Equal, NotEqual, Less, LessEqual, And, Or,
    Not, Floor, Ceil, Trunc, Round,
  };
  // clang-format on
  Kind kind = Kind::Number;
  /// An index into DeclaredSizes::symbols.
  std::int32_t symbol = 0;
  double number = 0;

  int operand_count() const { return kind <= Kind::Symbol ? 0 : kind < Kind::Not ? 2 : 1; }
};

/// In postfix order, with Python's arithmetic. A condition is 1 or 0.
using SizeExpression = std::vector<SizeTerm>;

/// An integer that each call gives anew: dim `dim` of input `input` is `scale * symbol + offset`.
struct Symbol {
  std::string name;
  std::int64_t min = 0;
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
  std::int32_t input = 0;
  std::int32_t dim = 0;
  std::int32_t scale = 1;
  std::int32_t offset = 0;
};

struct InputSizes {
  std::string name;
  /// One for each dim of a tensor. A number has one for its value, or none if it is free.
  std::vector<SizeExpression> dims;
};

/// Empty where the file gives only upper bounds, or every shape is fixed.
struct DeclaredSizes {
  std::vector<Symbol> symbols;
  /// One for each input of the function.
  std::vector<InputSizes> inputs;
  /// Conditions that held when the function was traced, and without which it may compute something else.
  std::vector<SizeExpression> guards;
};

/// Gives the symbols their values in one call.
class SymbolValues {
 public:
  virtual double value_of(const Symbol& symbol) const = 0;

 protected:
  ~SymbolValues() = default;
};

/// These take well-formed expressions, as a reader leaves them. A division by zero gives NaN, which no
/// operation hides. Nothing is allocated.
double evaluate(const SizeExpression& expression, const DeclaredSizes& sizes, const SymbolValues& values);
/// As "2 * n + 1".
std::string describe(const SizeExpression& expression, const DeclaredSizes& sizes);

}  // namespace ingot::ops
