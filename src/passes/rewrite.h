#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/build.h"

namespace ingot::passes {

/// One node of the old graph on its way to the new one.
struct Site {
  ir::Graph& graph;
  ir::NodeId old_id;
  const ir::Node& node;
  /// Already in the new graph.
  const std::vector<ir::Value>& operands;
};

/// A replacement of the same type, or nothing to keep the node.
using Rule = std::function<std::optional<ir::Value>(const Site&)>;

/// Copies the live nodes of `graph` in order, offering each to `rule`.
ir::Graph rewrite(const ir::Graph& graph, const Rule& rule);

/// Replaces the node beneath the reshapes, permutes, slices and broadcasts that end in `x`, and repeats those
/// views on the replacement. Gives nothing if `replace` does.
std::optional<ir::Value> replace_under_views(
    ir::Value x, const std::function<std::optional<ir::Value>(ir::Value)>& replace);

/// [0, 2, 3, ..., 1]
std::vector<int> channels_last_order(int rank);
std::vector<int> inverse_of(const std::vector<int>& order);

}  // namespace ingot::passes
