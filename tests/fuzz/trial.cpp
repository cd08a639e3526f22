#include "fuzz/trial.h"

#include "core/backend.h"
#include "core/fail.h"
#include "ir/interpreter.h"
#include "ir/traits.h"
#include "ops/lower.h"
#include "passes/optimize.h"
#include "runtime/checking.h"
#include "runtime/method.h"
#include "runtime/signature.h"
#include "schedule/plan.h"

namespace ingot::fuzz {
namespace {

constexpr double kMostWork = 1 << 20;
constexpr int kMostProbes = 8;

/// About how many scalar operations the graph takes.
double work_of(const ir::Graph& graph) {
  const std::vector<bool> live = ir::live_nodes(graph);
  double work = 0;
  for (const TensorType& state : graph.states) work += static_cast<double>(state.element_count());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const ir::Node& node = graph[id];
    int64_t terms = 1;
    if (node.is<ir::op::MatMul, ir::op::Conv, ir::op::Attention>()) {
      const TensorType right = graph[node.operands[1]].type;
      terms = node.is<ir::op::MatMul>() ? right.shape.back() : right.element_count() / right.shape[0];
    }
    work += static_cast<double>(node.type.element_count()) * static_cast<double>(terms);
  }
  return work;
}

/// The interpreter's value of `node`, with every state at zero.
Scalar interpret_probe(ir::Graph prefix, ir::NodeId node, const std::vector<Tensor>& inputs) {
  prefix.outputs = {node};
  if (work_of(prefix) > kMostWork / 16) fail("a shape takes too much work to find");
  std::vector<ir::Array> arrays;
  for (const Tensor& input : inputs) {
    const auto* bytes = static_cast<const std::byte*>(input.data());
    arrays.push_back({{input.dtype(), input.shape()}, {bytes, bytes + input.byte_count()}});
  }
  std::vector<ir::Array> states;
  for (const TensorType& type : prefix.states) states.push_back(ir::Array::zeros(type));
  return ir::interpret(prefix, arrays, states).front().get(0);
}

struct Lowered {
  ir::Graph graph;
  /// Absent if a call would take too much work.
  std::optional<std::vector<Tensor>> inputs;
};

Lowered lower_for_samples(const formats::Routine& routine) {
  const std::vector<TensorSpec> specs = runtime::input_specs(routine);
  std::vector<ValueType> types;
  double input_elements = 0;
  for (const TensorSpec& spec : specs) {
    input_elements += static_cast<double>(types.emplace_back(spec.dtype, spec.shape).element_count());
  }
  std::optional<std::vector<Tensor>> inputs;
  if (input_elements <= kMostWork / 16) inputs = runtime::sample_inputs(specs);

  int probes = 0;
  const auto probe = [&](const ir::Graph& prefix, ir::NodeId node, ops::Question /*question*/) {
    if (!inputs || ++probes > kMostProbes) fail("its shapes take too much work to find");
    return interpret_probe(prefix, node, *inputs).bits();
  };
  ir::Graph graph = ops::lower(routine.function, types, {.probe = probe});
  if (work_of(graph) > kMostWork) inputs.reset();
  return {std::move(graph), std::move(inputs)};
}

}  // namespace

std::optional<std::vector<Tensor>> inputs_for_a_quick_call(const formats::Routine& routine) {
  return lower_for_samples(routine).inputs;
}

void try_routine(const formats::Routine& routine, const std::function<Method()>& instantiate) {
  auto [graph, inputs] = lower_for_samples(routine);
  if (!inputs) {
    const Capabilities& device = Device::cpu().backend().capabilities();
    schedule::make_plan(passes::optimize(std::move(graph), device), device);
    return;
  }
  const auto constants = std::make_shared<runtime::ConstantCache>(Device::cpu());
  Method method =
      instantiate ? instantiate()
                  : runtime::make_method(
                        "", "", std::make_shared<runtime::Planner>(routine, constants, Precision::Default));
  method.run(*inputs);
}

std::shared_ptr<const ir::Weight> stand_in_weight(const std::string& key, const ops::Variable& variable) {
  if (variable.type.element_count() > kMostWork / 16) fail("the weight {} is too large", key);
  return ir::Weight::own(variable.type, std::vector(variable.type.byte_count(), std::byte{0x3c}));
}

}  // namespace ingot::fuzz
