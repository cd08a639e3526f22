#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/types.h"
#include "ir/weight.h"
#include "ops/sizes.h"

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

struct Function {
  std::vector<Variable> variables;
  std::vector<VariableId> inputs;
  /// Variables that keep their last value until the next call.
  std::vector<VariableId> states;
  Block body;
  std::vector<Argument> outputs;
  DeclaredSizes sizes;
};

}  // namespace ingot::ops
