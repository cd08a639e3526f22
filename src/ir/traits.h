#pragma once

#include <vector>

#include "ir/graph.h"

// Questions that passes and the scheduler ask of nodes.
namespace ingot::ir {

/// With no more rows than this, a product or an attention is done row by row instead of in tiles.
inline constexpr int64_t kMostUntiledRows = 4;

/// Only rearranges, repeats or pads its operand.
inline bool is_view(const Node& node) {
  return node.is<op::Reshape, op::Permute, op::Slice, op::Expand, op::Pad, op::Window>();
}

inline bool is_element_op(const Node& node, ElementOp op) {
  const auto* elementwise = node.as<op::Elementwise>();
  return elementwise != nullptr && elementwise->op == op;
}

/// A cast, or an elementwise operation of about one instruction.
inline bool is_cheap_arithmetic(const Node& node) {
  const auto* elementwise = node.as<op::Elementwise>();
  if (elementwise == nullptr) return node.is<op::Cast>();
  return elementwise->op < ElementOp::Sqrt || elementwise->op > ElementOp::Atan2;
}

/// Marks the nodes that an output or a next state needs.
inline std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.size());
  for (const NodeId id : graph.outputs) live[id] = true;
  for (const NodeId id : graph.next_states) live[id] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!live[id]) continue;
    for (const NodeId operand : graph[id].operands) live[operand] = true;
  }
  return live;
}

/// Whether its shape or an attribute is a size that is not constant.
inline bool has_varying_size(const Node& node) {
  const auto* slice = node.as<op::Slice>();
  const auto* pad = node.as<op::Pad>();
  return !are_constant(node.type.shape) || node.is<op::Extent>() ||
         (slice != nullptr && !slice->start.is_constant()) || (pad != nullptr && !are_constant(pad->before));
}

/// Marks the nodes that have a varying size or come from one that has.
inline std::vector<bool> size_dependent_nodes(const Graph& graph) {
  std::vector<bool> depends(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    bool any = has_varying_size(graph[id]);
    for (const NodeId operand : graph[id].operands) any = any || depends[operand];
    depends[id] = any;
  }
  return depends;
}

/// Marks the nodes that have the same value in every call with the same sizes.
inline std::vector<bool> static_nodes(const Graph& graph) {
  std::vector<bool> fixed(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    bool all = !graph[id].is<op::Input, op::State>();
    for (const NodeId operand : graph[id].operands) all = all && fixed[operand];
    fixed[id] = all;
  }
  return fixed;
}

}  // namespace ingot::ir
