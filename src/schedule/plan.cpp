#include "schedule/plan.h"

#include "core/switches.h"
#include "schedule/draft.h"
#include "schedule/merge.h"

namespace ingot::schedule {

Plan make_plan(const ir::Graph& graph, const Capabilities& device) {
  Draft draft = draft_kernels(graph);
  if (device.is_gpu && !is_disabled("splitting")) split_long_attention(draft, device);
  if (is_disabled("fusion")) {
    for (Kernel& kernel : draft.kernels) compact(kernel);
  } else {
    fuse_kernels(draft, device);
  }
  assign_stages(draft);

  Plan plan{.inputs = graph.inputs,
            .states = graph.states,
            .constants = std::move(draft.constants),
            .buffers = std::move(draft.buffers),
            .origins = graph.origins};
  for (const ir::NodeId output : graph.outputs) plan.outputs.push_back(graph[output].type);
  for (Kernel& kernel : draft.kernels) {
    kernel.quantization = find_quantization(kernel.body, kernel.operands());
    plan.kernels.push_back(std::move(kernel));
  }
  plan_memory(plan, device.max_allocation_bytes);
  if (is_dumping()) dump("plan.txt", to_string(plan));
  return plan;
}

}  // namespace ingot::schedule
