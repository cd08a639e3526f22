#include "tools/nan_tracer.h"

#include <algorithm>
#include <cmath>

#include "ir/traits.h"

namespace ingot::tools {

void NanTracer::observe(ir::NodeId id, const ir::Array& value) {
  if (!is_float(value.type.dtype)) return;
  const ir::Node& node = graph_[id];
  const bool only_moves = ir::is_view(node) && !node.is<ir::op::Pad>();
  if (only_moves && !has_nan_[node.operands[0]] && !has_infinity_[node.operands[0]]) return;
  for (int64_t position = value.type.element_count(); position-- > 0;) {
    const double element = value.get(position).to_double();
    if (std::isnan(element)) has_nan_[id] = true;
    if (std::isinf(element)) has_infinity_[id] = true;
  }
}

std::vector<ir::NodeId> NanTracer::reaching(const std::vector<bool>& marked,
                                            const std::vector<ir::NodeId>& ends) const {
  std::vector<bool> leads_there(graph_.size());
  for (const ir::NodeId id : ends) leads_there[id] = true;
  std::vector<ir::NodeId> nodes;
  for (ir::NodeId id = graph_.size(); id-- > 0;) {
    if (!leads_there[id] || !marked[id]) continue;
    nodes.push_back(id);
    for (const ir::NodeId operand : graph_[id].operands) leads_there[operand] = true;
  }
  std::reverse(nodes.begin(), nodes.end());
  return nodes;
}

}  // namespace ingot::tools
