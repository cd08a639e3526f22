#include "runtime/compiled_graph.h"

#include "core/fail.h"
#include "core/memory_limit.h"
#include "core/progress.h"
#include "core/switches.h"
#include "runtime/kernel_profile.h"

namespace ingot::runtime {
namespace {

void refuse_float64(const ir::Graph& graph, Device device) {
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.type.dtype != DType::Float64) continue;
    fail_unsupported("{} needs float64, which {} does not have; run on the cpu device, or export in float32",
                     node.origin < 0 ? "the program" : graph.origins[node.origin], device.name());
  }
}

void refuse_oversized(const schedule::Plan& plan, SizeValues sizes, const schedule::MemoryLayout& memory,
                      const Capabilities& device) {
  MemoryBill bill(device);
  // The sum that is the arena may have wrapped around.
  std::size_t arena_bytes = memory.arena_bytes;
  for (const schedule::Kernel& kernel : plan.kernels) {
    for (const schedule::Store& store : kernel.stores) {
      const schedule::Buffer& buffer = plan.buffers[store.buffer];
      if (buffer.kind == schedule::Buffer::Kind::Temporary)
        arena_bytes =
            std::max<std::size_t>(arena_bytes, buffer.element_count.at(sizes) * size_of(buffer.dtype));
    }
  }
  bill.add(arena_bytes);
  for (const ValueType& type : plan.outputs) bill.add(type.at(sizes).byte_count());
  for (const TensorType& type : plan.states) bill.add(type.byte_count());
  for (const auto& weight : plan.constants) {
    // The CPU reads stored weights where they are mapped.
    if (device.is_gpu || weight->recipe) bill.add(weight->type.byte_count());
  }
}

}  // namespace

std::shared_ptr<const CompiledGraph> compile_graph(ir::Graph graph, std::shared_ptr<const SizeTrace> trace,
                                                   ConstantCache& constants,
                                                   const passes::Options& pass_options,
                                                   CompileOptions options) {
  const Progress progress("compiling");
  Backend& backend = constants.device().backend();
  const Capabilities& capabilities = backend.capabilities();
  graph = passes::optimize(std::move(graph), capabilities, pass_options);
  if (!capabilities.has_float64) refuse_float64(graph, constants.device());
  const auto result =
      std::make_shared<CompiledGraph>(CompiledGraph{.trace = std::move(trace),
                                                    .plan = schedule::make_plan(graph, capabilities),
                                                    .device = constants.device()});
  const schedule::Plan& plan = result->plan;
  const std::vector<int64_t> sizes = result->trace ? result->trace->traced_values() : std::vector<int64_t>{};
  refuse_oversized(plan, sizes, plan.memory_at(sizes), capabilities);

  const std::shared_future<Constants> loading = constants.start_acquiring(plan.constants);
  options.trace = result->trace.get();
  result->compiled = backend.compile(
      plan, [&]() -> const Constants& { return loading.get(); }, options);
  result->constants = loading.get();
  if (is_dumping() && !sizes.empty()) dump("guards.txt", to_string(result->trace->domain()));
  return result;
}

SizedGraph::SizedGraph(std::shared_ptr<const CompiledGraph> compiled, std::vector<int64_t> given_sizes)
    : graph(std::move(compiled)), sizes(std::move(given_sizes)), memory(graph->plan.memory_at(sizes)) {
  refuse_oversized(graph->plan, sizes, memory, graph->device.backend().capabilities());
  for (const ValueType& type : graph->plan.outputs) outputs.push_back(type.at(sizes));
  executable = graph->compiled->instantiate(sizes, memory);
}

std::vector<KernelProfile> SizedGraph::kernels() const {
  std::vector<KernelProfile> described;
  for (const schedule::Kernel& kernel : graph->plan.kernels)
    described.push_back(describe_kernel(graph->plan, kernel, sizes));
  return described;
}

}  // namespace ingot::runtime
