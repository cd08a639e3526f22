#include "runtime/compiled_graph.h"

#include "core/fail.h"
#include "core/memory_limit.h"
#include "core/progress.h"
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

void refuse_oversized(const schedule::Plan& plan, const Capabilities& device) {
  MemoryBill bill(device);
  // The sum that is the arena may have wrapped around.
  std::size_t arena_bytes = plan.arena_bytes;
  for (const schedule::Kernel& kernel : plan.kernels) {
    for (const schedule::Store& store : kernel.stores) {
      const schedule::Buffer& buffer = plan.buffers[store.buffer];
      if (buffer.kind == schedule::Buffer::Kind::Temporary)
        arena_bytes = std::max(arena_bytes, buffer.byte_count());
    }
  }
  bill.add(arena_bytes);
  for (const TensorType& type : plan.outputs) bill.add(type.byte_count());
  for (const TensorType& type : plan.states) bill.add(type.byte_count());
  for (const auto& weight : plan.constants) {
    // The CPU reads stored weights where they are mapped.
    if (device.is_gpu || weight->recipe) bill.add(weight->type.byte_count());
  }
}

}  // namespace

CompiledGraph compile_graph(ir::Graph graph, ConstantCache& constants, const passes::Options& pass_options,
                            const CompileOptions& compile_options) {
  const Progress progress("compiling");
  Backend& backend = constants.device().backend();
  const Capabilities& capabilities = backend.capabilities();
  graph = passes::optimize(std::move(graph), capabilities, pass_options);
  if (!capabilities.has_float64) refuse_float64(graph, constants.device());
  const schedule::Plan plan = schedule::make_plan(graph, capabilities);
  refuse_oversized(plan, capabilities);

  CompiledGraph compiled;
  compiled.outputs = plan.outputs;
  compiled.states = plan.states;
  compiled.arena_bytes = plan.arena_bytes;
  compiled.arena_blocks = plan.arena_blocks;
  compiled.peak_live_bytes = plan.peak_live_bytes;
  for (const schedule::Kernel& kernel : plan.kernels)
    compiled.kernels.push_back(describe_kernel(plan, kernel));
  compiled.constants = constants.acquire(plan.constants);
  compiled.executable = backend.compile(plan, compiled.constants, compile_options);
  return compiled;
}

}  // namespace ingot::runtime
