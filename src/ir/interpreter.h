#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace ingot::ir {

/// Row-major host data.
struct Array {
  TensorType type;
  std::vector<std::byte> bytes;

  static Array zeros(TensorType type);
  Scalar get(int64_t position) const;
  void set(int64_t position, Scalar value);
};

/// Is shown the value of each node that is run.
using NodeObserver = std::function<void(NodeId id, const Array& value)>;

/// Runs a graph one node and one element at a time. Slow and obvious on purpose: it judges the devices.
/// `states` is updated. Nodes that no result needs are not run. Sizes have their traced values.
std::vector<Array> interpret(const Graph& graph, std::span<const Array> inputs, std::span<Array> states = {},
                             const NodeObserver& observer = {});

}  // namespace ingot::ir
