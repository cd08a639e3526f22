#pragma once

#include <vector>

#include "ir/graph.h"

namespace ingot::tools {

/// The places between operators at which a graph can be cut in two. The first is before any operator, and the
/// last after all. What depends only on weights belongs to whichever part reads it.
class Cuts {
 public:
  explicit Cuts(const ir::Graph& graph);

  int count() const { return static_cast<int>(positions_.size()); }
  /// Of the operator between this cut and the one before it.
  int origin_before(int cut) const { return graph_[positions_[cut] - 1].origin; }
  /// The inputs, states and computed values that are still needed after a cut, ascending.
  std::vector<ir::NodeId> crossing(int cut) const;
  /// A graph without states, from the values that cross one cut to those that cross a later one.
  ir::Graph part(int from, int to) const;

 private:
  bool is_needed_and_varies(ir::NodeId id) const { return last_use_[id] >= 0 && !is_static_[id]; }

  const ir::Graph& graph_;
  std::vector<bool> is_static_;
  /// The graph's size for a result, and -1 for a node that nothing needs.
  std::vector<ir::NodeId> last_use_;
  /// The first node after each cut.
  std::vector<ir::NodeId> positions_;
};

}  // namespace ingot::tools
