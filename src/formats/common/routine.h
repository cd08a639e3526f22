#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ingot/dtype.h"
#include "ingot_internal/calling.h"
#include "ingot_internal/function.h"
#include "ir/weight.h"

namespace ingot::formats {

/// What a method or a delegate's blob is read into.
struct Routine {
  ops::Function function;
  /// What Precision::Default stands for: on a GPU or, if it is Int8, anywhere. Default itself means that the
  /// file does not care.
  Precision precision = Precision::Default;
  /// By position, the number inputs whose value was built into the function at export.
  std::map<std::size_t, double> fixed_inputs;
  CallingConvention calling;
};

/// Checks a dtype code and a shape that came from a file.
TensorType checked_type(int64_t dtype_code, Shape shape);

ops::VariableId add_variable(ops::Function& function, ops::Variable variable);
ops::Argument list_argument(const std::vector<int64_t>& values);
/// `name` is "aten::add.Tensor", or has no overload.
ops::Call make_call(std::string_view name, std::vector<ops::Argument> arguments,
                    std::vector<ops::VariableId> results);

/// About how many bytes it takes in memory, less its weights.
std::size_t footprint(const ops::Function& function);

/// Appends the work of `callee` to `block`, a block of `caller`. `origin` goes to the calls that hand over
/// the arguments and results.
void inline_routine(Routine& caller, ops::Block& block, Routine callee,
                    std::span<const ops::Argument> arguments, std::span<const ops::VariableId> results,
                    const std::string& origin);

}  // namespace ingot::formats
