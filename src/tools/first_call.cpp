#include "tools/first_call.h"

#include "core/backend.h"
#include "core/fail.h"
#include "ingot_internal/text.h"
#include "runtime/constants.h"
#include "runtime/symbols.h"

namespace ingot::tools {
namespace {

Tensor tensor_over(const ir::Array& array, std::shared_ptr<const void> owner) {
  if (array.bytes.empty()) return Tensor::empty(array.type.dtype, array.type.shape);
  return Tensor::wrap(const_cast<std::byte*>(array.bytes.data()), array.type.dtype, array.type.shape,
                      Device::cpu(), std::move(owner));
}

/// States that lowering has added start at zero.
void complete_states(std::vector<ir::Array>& states, const ir::Graph& graph) {
  while (states.size() < graph.states.size()) states.push_back(ir::Array::zeros(graph.states[states.size()]));
}

}  // namespace

FirstCall::FirstCall(const ops::Function& function, std::span<const Tensor> arguments, Device device) {
  std::vector<TensorType> types;
  for (const Tensor& argument : arguments) types.push_back(inputs.emplace_back(as_array(argument)).type);
  for (const ops::VariableId id : function.states) {
    const ops::Variable& state = function.variables.at(id.index);
    states.push_back(state.weight ? as_array(runtime::host_tensor(state.weight))
                                  : ir::Array::zeros(state.type));
  }

  const auto probe = [&](const runtime::CallSymbols& /*symbols*/, ir::Graph prefix,
                         ops::Question /*question*/) {
    probed.push_back(prefix.outputs.front());
    prefix.next_states.clear();
    complete_states(states, prefix);
    return ir::interpret(prefix, inputs, states).front().get(0).bits();
  };
  const auto note_operator = [&](const ops::Call& call, int origin, std::span<const ir::NodeId> results) {
    if (!call.name.starts_with("ingot::")) operators.push_back({origin, {results.begin(), results.end()}});
  };
  const auto forget = [&] {
    probed.clear();
    operators.clear();
  };
  runtime::LoweredCall lowered = runtime::lower_for_range(function, types, device.backend().capabilities(),
                                                          probe, {.observer = note_operator}, forget);
  trace = lowered.symbols.trace();
  graph = std::move(lowered.graph);
  complete_states(states, graph);
}

std::string FirstCall::describe(int origin) const {
  return origin < 0 ? "the method itself" : fmt::format("#{} {}", origin, printable(graph.origins[origin]));
}

std::vector<Tensor> interpret_function(const ops::Function& function, std::span<const Tensor> arguments) {
  FirstCall call(function, arguments, Device::cpu());
  std::vector<Tensor> outputs;
  for (ir::Array& output : ir::interpret(call.graph, call.inputs, call.states))
    outputs.push_back(into_tensor(std::move(output)));
  return outputs;
}

ir::Array as_array(const Tensor& tensor) {
  ir::Array array = ir::Array::zeros({tensor.dtype(), tensor.shape()});
  as_tensor(array).copy_from(tensor);
  return array;
}

Tensor as_tensor(const ir::Array& array) { return tensor_over(array, nullptr); }

Tensor into_tensor(ir::Array array) {
  const auto owner = std::make_shared<const ir::Array>(std::move(array));
  return tensor_over(*owner, owner);
}

}  // namespace ingot::tools
