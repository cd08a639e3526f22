#include "passes/rewrite.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ir/traits.h"

namespace ingot::passes {

using ir::Value;

ir::Graph rewrite(const ir::Graph& graph, const Rule& rule) {
  ir::Graph result;
  result.inputs = graph.inputs;
  result.states = graph.states;
  result.origins = graph.origins;
  const std::vector<bool> live = ir::live_nodes(graph);
  std::vector<ir::NodeId> new_ids(graph.size());
  // A node with nothing replaced above it would be built as it was, so it is just copied.
  std::vector<bool> is_untouched(graph.size());
  std::vector<Value> operands;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const ir::Node& node = graph[id];
    result.current_origin = node.origin;
    operands.clear();
    for (const ir::NodeId operand : node.operands) operands.push_back({&result, new_ids[operand]});
    if (const std::optional<Value> replacement = rule({result, id, node, operands})) {
      new_ids[id] = replacement->id;
    } else if (std::ranges::all_of(node.operands,
                                   [&](ir::NodeId operand) { return is_untouched[operand]; })) {
      std::vector<ir::NodeId> copied = node.operands;
      for (ir::NodeId& operand : copied) operand = new_ids[operand];
      new_ids[id] = result.add(node.op, std::move(copied), node.type);
      is_untouched[id] = true;
    } else {
      new_ids[id] = ir::rebuild(result, node, operands).id;
    }
  }
  for (const ir::NodeId id : graph.outputs) result.outputs.push_back(new_ids[id]);
  for (const ir::NodeId id : graph.next_states) result.next_states.push_back(new_ids[id]);
  return result;
}

std::optional<Value> replace_under_views(Value x, const std::function<std::optional<Value>(Value)>& replace) {
  constexpr std::size_t kMaxViews = 32;
  std::vector<Value> views;
  for (; views.size() < kMaxViews && ir::is_view(x.node()) && !x.node().is<ir::op::Pad>(); x = x.operand(0)) {
    views.push_back(x);
  }
  std::optional<Value> result = replace(x);
  for (auto view = views.rbegin(); result && view != views.rend(); ++view) {
    result = ir::rebuild(*x.graph, ir::Node(view->node()), std::array{*result});
  }
  return result;
}

std::vector<int> channels_last_order(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin() + 1, order.end(), 2);
  order.back() = 1;
  return order;
}

std::vector<int> inverse_of(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (std::size_t dim = 0; dim < order.size(); ++dim) inverse[order[dim]] = static_cast<int>(dim);
  return inverse;
}

}  // namespace ingot::passes
