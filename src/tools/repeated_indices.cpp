#include "tools/repeated_indices.h"

#include "ir/traits.h"

namespace ingot::tools {
namespace {

bool repeats_a_place(const TensorType& base, int64_t updates, std::span<const ir::Array> indices) {
  std::vector<bool> is_written(base.element_count());
  for (int64_t update = 0; update < updates; ++update) {
    int64_t place = 0;
    for (int dim = 0; dim < base.rank(); ++dim) {
      const int64_t index = indices[dim].get(update).to_int();
      if (index < 0 || index >= base.shape[dim]) return false;
      place = place * base.shape[dim] + index;
    }
    if (is_written[place]) return true;
    is_written[place] = true;
  }
  return false;
}

}  // namespace

bool writes_a_place_twice(ir::Graph graph, std::span<const ir::Array> inputs) {
  const std::vector<bool> live = ir::live_nodes(graph);
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    const auto* scatter = node.as<ir::op::Scatter>();
    if (!live[id] || scatter == nullptr || scatter->combine) continue;
    graph.outputs.assign(node.operands.begin() + 2, node.operands.end());
    const int64_t updates = graph[node.operands[1]].type.element_count();
    if (repeats_a_place(node.type, updates, ir::interpret(graph, inputs))) return true;
  }
  return false;
}

}  // namespace ingot::tools
