#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "formats/common/routine.h"
#include "ir/interpreter.h"
#include "runtime/checking.h"

namespace ingot::testing {

/// Builds a routine whose tensors are all float32[4, 8], and whose output is the last result.
class Chain : public ::testing::Test {
 protected:
  Chain() { routine.function.inputs = {input}; }

  ops::VariableId add_tensor(ops::Variable variable = {}) {
    if (variable.type.shape.empty()) variable.type = {DType::Float32, {4, 8}};
    return formats::add_variable(routine.function, std::move(variable));
  }

  ops::VariableId add_weight(const std::string& name, double value, const Shape& shape = {4, 8}) {
    ir::Array array = ir::Array::zeros({DType::Float32, shape});
    for (int64_t i = 0; i < array.type.element_count(); ++i)
      array.set(i, value + 0.01 * static_cast<double>(i));
    return add_tensor({.type = array.type, .weight = ir::Weight::own(array.type, array.bytes), .name = name});
  }

  ops::VariableId call(const std::string& name, const std::vector<ops::VariableId>& operands,
                       const std::string& module = "") {
    std::vector<ops::Argument> arguments;
    arguments.reserve(operands.size());
    for (const ops::VariableId operand : operands) arguments.push_back({operand});
    const ops::VariableId result = add_tensor();
    routine.function.body.push_back(formats::make_call("aten::" + name, arguments, {result}));
    routine.function.body.back().origin = module;
    routine.function.outputs = {{result}};
    return result;
  }

  formats::Routine routine;
  const ops::VariableId input = add_tensor();
  /// Spread over [-1, 1).
  const std::vector<Tensor> inputs =
      runtime::sample_inputs(std::vector<TensorSpec>{{DType::Float32, {4, 8}}});
};

}  // namespace ingot::testing
