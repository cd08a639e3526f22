#include <algorithm>
#include <map>
#include <set>

#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

namespace op = ir::op;

constexpr int64_t kSmallestQuantizedWeight = 1024;
constexpr int64_t kLargestTable = int64_t{1} << 24;
constexpr int64_t kRecipeNodesOfAnyGraph = int64_t{1} << 16;

/// What is known of a node that is the same in every call.
struct StaticFacts {
  /// How many of its elements are data rather than repeats or a formula.
  int64_t distinct = 0;
  /// Unpacks 8-bit weights, which must stay packed in memory.
  bool unpacks = false;
  /// Reading a stored copy would be faster than computing it in place.
  bool worth_folding = false;
};

bool moves_data(const ir::Graph& graph, const ir::Node& node) {
  const auto* permute = node.as<op::Permute>();
  if (permute == nullptr) return node.is<op::Pad>();
  std::vector<int> order = permute->order;
  std::erase_if(order, [&](int dim) { return graph[node.operands[0]].type.shape[dim] == 1; });
  return !std::is_sorted(order.begin(), order.end());
}

StaticFacts facts_of(const ir::Graph& graph, const ir::Node& node, const std::vector<StaticFacts>& known) {
  const int64_t count = node.type.element_count();
  if (node.operands.empty()) return {.distinct = node.is<op::Constant>() ? count : 0};
  StaticFacts facts;
  for (const ir::NodeId id : node.operands) {
    const DType dtype = graph[id].type.dtype;
    const bool is_packed =
        (dtype == DType::Int8 || dtype == DType::UInt8) && known[id].distinct >= kSmallestQuantizedWeight;
    facts.unpacks |= known[id].unpacks || (is_packed && !node.is<op::Reshape, op::Permute, op::Slice>());
    facts.distinct = std::max(facts.distinct, std::min(known[id].distinct, count));
  }
  if (node.is<op::Reduce, op::Scan, op::ArgSort, op::Scatter, op::MatMul, op::Attention>()) {
    return {.distinct = count, .worth_folding = true};
  }
  const bool is_table = !ir::is_view(node) && !ir::is_cheap_arithmetic(node) && count <= kLargestTable;
  if (is_table || (node.is<op::Pad>() && facts.distinct > 0)) facts.distinct = count;
  facts.worth_folding =
      !facts.unpacks && facts.distinct == count && (!ir::is_view(node) || moves_data(graph, node));
  return facts;
}

ir::Graph recipe_for(const ir::Graph& graph, ir::NodeId root) {
  std::set<ir::NodeId> needed{root};
  for (std::vector<ir::NodeId> pending{root}; !pending.empty();) {
    const ir::NodeId id = pending.back();
    pending.pop_back();
    for (const ir::NodeId operand : graph[id].operands) {
      if (needed.insert(operand).second) pending.push_back(operand);
    }
  }
  ir::Graph recipe;
  std::map<ir::NodeId, ir::NodeId> copies;
  for (const ir::NodeId id : needed) {
    std::vector<ir::NodeId> operands = graph[id].operands;
    for (ir::NodeId& operand : operands) operand = copies.at(operand);
    copies[id] = recipe.add(graph[id].op, std::move(operands), graph[id].type);
  }
  recipe.outputs = {copies.at(root)};
  return recipe;
}

}  // namespace

ir::Graph fold_constants(const ir::Graph& graph) {
  const std::vector<bool> is_static = ir::static_nodes(graph);
  const std::vector<bool> depends_on_sizes = ir::size_dependent_nodes(graph);
  std::vector<StaticFacts> facts(graph.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (is_static[id] && !depends_on_sizes[id]) facts[id] = facts_of(graph, graph[id], facts);
  }

  // Only the last foldable node of each chain becomes a weight.
  std::vector<bool> remains(graph.size());
  for (const ir::NodeId id : graph.outputs) remains[id] = true;
  for (const ir::NodeId id : graph.next_states) remains[id] = true;
  std::map<ir::NodeId, std::shared_ptr<const ir::Weight>> folded;
  // A recipe repeats the work that it shares with others. Past this many nodes in all, the work stays in the
  // graph, where it is done once a call.
  int64_t nodes_left = kRecipeNodesOfAnyGraph + 2 * int64_t{graph.size()};
  for (ir::NodeId id = graph.size(); id-- > 0;) {
    if (!remains[id]) continue;
    if (facts[id].worth_folding && nodes_left > 0) {
      ir::Graph recipe = recipe_for(graph, id);
      nodes_left -= recipe.size();
      folded[id] = ir::Weight::derive(std::move(recipe));
      continue;
    }
    for (const ir::NodeId operand : graph[id].operands) remains[operand] = true;
  }
  return rewrite(graph, [&](const Site& site) -> std::optional<ir::Value> {
    const auto weight = folded.find(site.old_id);
    if (weight == folded.end()) return std::nullopt;
    return ir::constant(site.graph, weight->second);
  });
}

}  // namespace ingot::passes
