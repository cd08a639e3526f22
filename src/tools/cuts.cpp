#include "tools/cuts.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traits.h"

namespace ingot::tools {

using ir::NodeId;

Cuts::Cuts(const ir::Graph& graph)
    : graph_(graph), is_static_(ir::static_nodes(graph)), last_use_(graph.size(), -1), positions_{0} {
  for (const NodeId id : graph.outputs) last_use_[id] = graph.size();
  for (const NodeId id : graph.next_states) last_use_[id] = graph.size();
  for (NodeId id = graph.size(); id-- > 0;) {
    if (last_use_[id] < 0) continue;
    for (const NodeId operand : graph[id].operands) last_use_[operand] = std::max(last_use_[operand], id);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!is_needed_and_varies(id) || graph[id].operands.empty()) continue;
    if (count() > 1 && origin_before(count() - 1) == graph[id].origin) positions_.pop_back();
    positions_.push_back(id + 1);
  }
}

std::vector<NodeId> Cuts::crossing(int cut) const {
  std::vector<NodeId> values;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const bool exists = id < positions_[cut] || graph_[id].operands.empty();
    if (is_needed_and_varies(id) && exists && last_use_[id] >= positions_[cut]) values.push_back(id);
  }
  return values;
}

ir::Graph Cuts::part(int from, int to) const {
  ir::Graph part;
  part.origins = graph_.origins;
  std::vector<NodeId> copies(graph_.size(), -1);
  for (const NodeId id : crossing(from)) copies[id] = ir::input(part, graph_[id].type).id;
  for (NodeId id = 0; id < positions_[to]; ++id) {
    if (last_use_[id] < 0 || copies[id] >= 0 || (!is_static_[id] && id < positions_[from])) continue;
    const ir::Node& node = graph_[id];
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = copies[operand];
    part.current_origin = node.origin;
    copies[id] = part.add(node.op, std::move(operands), node.type);
  }
  for (const NodeId id : crossing(to)) part.outputs.push_back(copies[id]);
  return part;
}

}  // namespace ingot::tools
