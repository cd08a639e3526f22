#include "ops/host_numbers.h"

namespace ingot::ops {
namespace {

bool is_arithmetic_on_sizes(ir::Value number, int& nodes_left) {
  const ir::Node& node = number.node();
  if (--nodes_left < 0 ||
      !node.is<ir::op::Full, ir::op::Extent, ir::op::Elementwise, ir::op::Cast, ir::op::Reshape>())
    return false;
  for (const ir::NodeId operand : node.operands) {
    if (!is_arithmetic_on_sizes({number.graph, operand}, nodes_left)) return false;
  }
  return true;
}

/// With constants for operands, building each node again folds it.
ir::Value with_pinned_sizes(ir::Value number) {
  const ir::Node node = number.node();
  if (const auto* extent = node.as<ir::op::Extent>())
    return full_like(number, Scalar(int64_t{extent->value}));
  std::vector<ir::Value> operands;
  operands.reserve(node.operands.size());
  for (const ir::NodeId operand : node.operands)
    operands.push_back(with_pinned_sizes({number.graph, operand}));
  return rebuild(*number.graph, node, operands);
}

}  // namespace

std::optional<Scalar> computed_from_sizes(ir::Value number) {
  int nodes_left = 256;
  if (!is_arithmetic_on_sizes(number, nodes_left)) return std::nullopt;
  return uniform_value(with_pinned_sizes(number));
}

}  // namespace ingot::ops
