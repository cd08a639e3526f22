#pragma once

#include <map>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "schedule/plan.h"

namespace ingot::schedule {

using Coordinates = std::vector<Index>;

Coordinates unflatten(const Index& position, std::span<const Size> shape);
Index flatten(const Coordinates& coordinates, const Sizes& shape);

/// Writes the formula for one element of a node into a kernel, down to the nodes that have buffers.
class Inliner {
 public:
  /// `buffer_of` holds -1 for a node without a buffer.
  Inliner(const ir::Graph& graph, const std::vector<BufferId>& buffer_of, Kernel& kernel)
      : graph_(graph), buffer_of_(buffer_of), kernel_(kernel), body_(kernel.body) {}

  ExprId element(ir::NodeId id, const Coordinates& at);

  /// The coordinates that the index operands of a gather or scatter give, each checked against `shape`.
  /// `valid` receives the condition under which they all were in range.
  Coordinates indexed(std::span<const ir::NodeId> indices, const Coordinates& at, const Sizes& shape,
                      ExprId* valid = nullptr);

  void note_origin(ir::NodeId id);

 private:
  ExprId compute(ir::NodeId id, const Coordinates& at);
  ExprId pad(const ir::Node& node, const Coordinates& at);
  ExprId concat(const ir::Node& node, const Coordinates& at);
  ExprId masked_load(ir::NodeId id, Coordinates at, ExprId mask);
  Coordinates through_view(const ir::Node& view, const Coordinates& at) const;

  const ir::Graph& graph_;
  const std::vector<BufferId>& buffer_of_;
  Kernel& kernel_;
  Body& body_;
  std::multimap<ir::NodeId, std::pair<Coordinates, ExprId>> done_;
};

}  // namespace ingot::schedule
