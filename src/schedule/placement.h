#pragma once

#include <vector>

#include "core/capabilities.h"
#include "ir/graph.h"

namespace ingot::schedule {

/// Which nodes get a buffer. Any other node is computed anew inside each kernel that reads it. Fusion later
/// removes the buffers whose writer and readers end up in one kernel.
struct Placement {
  std::vector<bool> live;
  std::vector<bool> stored;
  /// How many nodes and results name each node.
  std::vector<int> users;
};

Placement place_nodes(const ir::Graph& graph, const Capabilities& device);

/// Whether a MatMul is big enough in every direction, and of a dtype, for a Contraction kernel.
bool is_tiled_product(const ir::Graph& graph, const ir::Node& product, const Capabilities& device);

}  // namespace ingot::schedule
