#include "schedule/plan.h"

#include "core/switches.h"
#include "schedule/draft.h"
#include "schedule/merge.h"

namespace ingot::schedule {

Plan make_plan(const ir::Graph& graph, const Capabilities& device) {
  Draft draft = draft_kernels(graph, device);
  if (device.is_gpu && !is_disabled("splitting")) {
    split_long_attention(draft, device);
    split_long_accumulations(draft, device);
  }
  if (device.is_gpu) split_long_sorts(draft, device);
  if (is_disabled("fusion")) {
    for (Kernel& kernel : draft.kernels) compact(kernel);
  } else {
    fuse_kernels(draft, device);
  }
  assign_stages(draft);

  // GCC 12 would destroy `memory` twice if a later member of an initialiser list threw.
  Plan plan;
  plan.inputs = graph.inputs;
  plan.states = graph.states;
  plan.constants = std::move(draft.constants);
  plan.buffers = std::move(draft.buffers);
  plan.max_allocation_bytes = device.max_allocation_bytes;
  plan.origins = graph.origins;
  for (const ir::NodeId output : graph.outputs) plan.outputs.push_back(graph[output].type);
  for (Kernel& kernel : draft.kernels) {
    kernel.quantization = find_quantization(kernel);
    plan.kernels.push_back(std::move(kernel));
  }
  plan_memory(plan);
  if (is_dumping()) dump("plan.txt", to_string(plan));
  return plan;
}

}  // namespace ingot::schedule
