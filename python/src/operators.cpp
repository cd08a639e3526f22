// The operator table, and a way to run a Function without a file, for the comparison with PyTorch.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "ir/interpreter.h"
#include "ops/lower.h"
#include "runtime/method.h"

namespace ingot::python {
namespace {

std::vector<ir::Array> interpret_from_zero_states(const ir::Graph& graph,
                                                  const std::vector<ir::Array>& inputs) {
  std::vector<ir::Array> states;
  for (const TensorType& type : graph.states) states.push_back(ir::Array::zeros(type));
  return interpret(graph, inputs, states);
}

Tensor tensor_over(ir::Array& array) {
  return Tensor::wrap(array.bytes.data(), array.type.dtype, array.type.shape);
}

std::vector<Tensor> interpret_function(const ops::Function& function, const std::vector<Tensor>& inputs) {
  std::vector<TensorType> types;
  std::vector<ir::Array> arrays;
  for (const Tensor& input : inputs) {
    types.push_back({input.dtype(), input.shape()});
    tensor_over(arrays.emplace_back(ir::Array::zeros(types.back()))).copy_from(input);
  }
  const ir::Graph graph = ops::lower(function, types, [&](ir::Graph prefix, ir::NodeId node) {
    prefix.outputs = {node};
    return interpret_from_zero_states(prefix, arrays).front().get(0);
  });
  std::vector<Tensor> outputs;
  for (ir::Array& array : interpret_from_zero_states(graph, arrays)) {
    outputs.emplace_back(Tensor::empty(array.type.dtype, array.type.shape)).copy_from(tensor_over(array));
  }
  return outputs;
}

std::vector<Tensor> run_function(const ops::Function& function, const std::vector<Tensor>& inputs,
                                 const std::string& device) {
  if (device == "interpreter") return interpret_function(function, inputs);
  const auto constants = std::make_shared<runtime::ConstantCache>(Device::open(device));
  return runtime::make_method("function", "function", {function}, constants, Precision::Float32).run(inputs);
}

}  // namespace

void bind_operators(nb::module_& module) {
  module.def("run_function", run_function);
  module.def("operator_names", [] {
    std::vector<std::string> names;
    for (const ops::OperatorName& entry : ops::operator_names()) names.push_back(entry.name);
    return names;
  });
}

}  // namespace ingot::python
