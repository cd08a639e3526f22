#include "tools/graph_runner.h"

#include "runtime/arena.h"
#include "runtime/compiled_graph.h"
#include "runtime/precision.h"
#include "tools/first_call.h"

namespace ingot::tools {

GraphRunner::GraphRunner(const formats::Routine& routine, Device device, Precision precision,
                         std::shared_ptr<const SizeTrace> trace)
    : precision_(runtime::precision_on(device, routine, precision)),
      trace_(std::move(trace)),
      constants_(device) {}

std::vector<ir::Array> GraphRunner::run(ir::Graph graph, std::span<const ir::Array> inputs,
                                        std::span<const ir::Array> states, std::optional<unsigned> variant) {
  const runtime::SizedGraph compiled(
      runtime::compile_graph(std::move(graph), trace_, constants_, runtime::pass_options_for(precision_),
                             {.allow_tf32 = precision_ == Precision::TF32,
                              .rounds_activations = precision_ == Precision::Int8,
                              .variant = variant}),
      trace_->traced_values());
  if (weights_.empty()) weights_ = compiled.graph->constants;

  // Inputs, outputs and states, in that order.
  std::vector<Tensor> tensors;
  std::vector<void*> addresses;
  const Device device = constants_.device();
  const auto allocate = [&](const TensorType& type) -> const Tensor& {
    addresses.push_back(tensors.emplace_back(Tensor::empty(type.dtype, type.shape, device)).data());
    return tensors.back();
  };
  for (const ir::Array& input : inputs) allocate(input.type).copy_from(as_tensor(input));
  for (const TensorType& type : compiled.outputs) allocate(type);
  for (const ir::Array& state : states) allocate(state.type).copy_from(as_tensor(state));

  const runtime::Arena arena(device.backend(), compiled.memory.blocks);
  const std::span bound(addresses);
  compiled.executable->run({bound.first(inputs.size()), bound.subspan(inputs.size(), compiled.outputs.size()),
                            bound.last(states.size()), arena.addresses()});
  std::vector<ir::Array> results;
  for (const Tensor& result : std::span(tensors).subspan(inputs.size())) results.push_back(as_array(result));
  return results;
}

}  // namespace ingot::tools
