#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ingot_internal/types.h"

namespace ingot::ir {
struct Weight;
}

// A method as ATen calls: what every program format is read into, before any input shape is known.
namespace ingot::ops {

/// Names an entry of Function::variables.
struct VariableId {
  std::int32_t index;
  bool operator==(const VariableId&) const = default;
};

struct Argument;

struct ArgumentValue
    : std::variant<std::monostate, bool, int64_t, double, std::string, VariableId, std::vector<Argument>> {
  using variant::variant;
  ArgumentValue() = default;
  /// Copies by assigning. Up to GCC 14, the variant's own copy crashes when it runs out of memory: it
  /// destroys a value that is not there yet.
  ArgumentValue(const ArgumentValue& other);
  ArgumentValue(ArgumentValue&&) noexcept = default;
  ArgumentValue& operator=(const ArgumentValue&) = default;
  ArgumentValue& operator=(ArgumentValue&&) noexcept = default;
  ~ArgumentValue() = default;
};

/// None, a literal, a variable or a list of those. A dtype is its ScalarType code.
struct Argument {
  ArgumentValue value;
};

// NOLINTNEXTLINE(bugprone-copy-constructor-init)
inline ArgumentValue::ArgumentValue(const ArgumentValue& other) : variant() { *this = other; }

/// Holds a tensor or a number. It may be assigned more than once, and a read sees the latest assignment.
struct Variable {
  enum class Kind : std::uint8_t { Tensor, Int, Double, Bool };
  Kind kind = Kind::Tensor;
  /// A call's result is converted to this dtype, and must have this shape, or stay within it if dynamic.
  TensorType type;
  bool dynamic = false;
  /// A constant's value, or a state's first value; a state without one starts at zero.
  std::shared_ptr<const ir::Weight> weight;
  /// The fully qualified name of a parameter or buffer, where the file has it.
  std::string name;
  /// For a state, the key under which other methods have the same buffer. Empty if they do not.
  std::string shared_as;
  /// A blob stores this int8 weight in four bits an element.
  bool is_packed = false;
};

struct Call;
using Block = std::vector<Call>;

/// An ATen, ExecuTorch or torchao operator, or one of Ingot's own:
///   ingot::assign(source)  copies a variable or literal to its result
///   ingot::if(condition)   runs blocks[0] if every element is true, else blocks[1]
///   ingot::do_while(flag)  runs blocks[0], and again for as long as the variable `flag` is then true
struct Call {
  std::string name;      // "aten::add"
  std::string overload;  // "Tensor", "Scalar_out"; empty for the default one
  /// Every argument of the overload's schema in order, defaults filled in, less its out arguments.
  std::vector<Argument> arguments;
  /// One per returned value, with a returned list spread out. An in-place operator also assigns its first
  /// argument.
  std::vector<VariableId> results;
  std::vector<Block> blocks;
  /// The module or source line it came from, where known.
  std::string origin;
};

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

/// What an export assumed about the sizes of a function's inputs. Empty where the file gives only upper
/// bounds, or every shape is fixed.
struct DeclaredSizes {
  std::vector<Symbol> symbols;
  /// One for each input of the function.
  std::vector<InputSizes> inputs;
  /// Conditions that held when the function was traced, and without which it may compute something else.
  std::vector<SizeExpression> guards;
};

struct Function {
  std::vector<Variable> variables;
  std::vector<VariableId> inputs;
  /// Variables that keep their last value until the next call.
  std::vector<VariableId> states;
  Block body;
  std::vector<Argument> outputs;
  DeclaredSizes sizes;
};

struct OperatorName {
  std::string name;    // "aten::add"; with an overload only where that has an entry of its own
  std::string family;  // "Activations"
};

/// The whole table, sorted by name. It also serves the in-place form of each operator.
std::vector<OperatorName> operator_names();

/// Whether the table has this operator at all.
bool is_known_operator(const Call& call);

/// Lowers one call of `function` on its variables' declared types, and returns what stops it, if anything.
std::optional<std::string> why_unsupported(const Function& function, const Call& call);

}  // namespace ingot::ops
