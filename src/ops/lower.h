#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "ingot_internal/function.h"
#include "ir/graph.h"

namespace ingot::ops {

/// Gives the value that a one-element node has in the present call. `graph` is complete up to that node.
using Probe = std::function<Scalar(const ir::Graph& graph, ir::NodeId node)>;

/// Is told of each call once it is lowered, with its place in Graph::origins and the nodes of its results.
using CallObserver = std::function<void(const Call& call, int origin, std::span<const ir::NodeId> results)>;

/// Turns a function into primitives for inputs of these types. Numbers enter and leave as 0-dim tensors of
/// int64, float64 or bool. The graph's states are the function's, followed by any that operators add (the
/// counter of the random generator), which start at zero.
///
/// A number read from a tensor stays on the device wherever it can. Only when it decides a shape is `probe`
/// asked, and the graph then holds for that value alone; without a probe that is an Unsupported error.
ir::Graph lower(const Function& function, std::span<const TensorType> inputs, const Probe& probe = {},
                const CallObserver& observer = {});

/// The parts of an entry of Graph::origins, such as "aten::add.Tensor (layer1.0)".
struct Origin {
  std::string_view name;
  /// Call::origin, which may be empty.
  std::string_view module;
};
Origin split_origin(std::string_view origin);

}  // namespace ingot::ops
