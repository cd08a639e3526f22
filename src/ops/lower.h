#pragma once

#include <exception>
#include <functional>
#include <span>
#include <string_view>

#include "ingot_internal/function.h"
#include "ir/graph.h"

namespace ingot::ops {

/// Which number a probe is asked for. It names the same one in every lowering of a function.
struct Question {
  /// Into Graph::origins.
  int origin = -1;
  /// How often that call had been lowered before, and how many numbers it had needed.
  int visit = 0;
  int position = 0;
  bool operator==(const Question&) const = default;
};

/// Gives Scalar::bits of the value that a one-element node has in the present call; for an integer, that may
/// be a new symbol. `graph` is complete up to that node.
using Probe = std::function<Size(const ir::Graph& graph, ir::NodeId node, Question question)>;

/// Is told of each call once it is lowered, with its place in Graph::origins and the nodes of its results.
using CallObserver = std::function<void(const Call& call, int origin, std::span<const ir::NodeId> results)>;

/// The function has a loop that is not worth unrolling, or branches that are too costly to run both.
class NeedsRegions : public std::exception {};

struct LowerOptions {
  Probe probe;
  CallObserver observer;
  /// The caller can cut the function up (see regions.h), so NeedsRegions is thrown where that is better.
  bool has_regions = false;
};

/// Turns a function into primitives for inputs of these types. Numbers enter and leave as 0-dim tensors of
/// int64, float64 or bool. The graph's states are the function's, followed by any that operators add (the
/// counter of the random generator), which start at zero.
///
/// A number read from a tensor stays on the device wherever it can. Only when it decides a shape is the probe
/// asked; without one that is an Unsupported error.
ir::Graph lower(const Function& function, std::span<const ValueType> inputs,
                const LowerOptions& options = {});

/// The shapes that an operator gives for its variables' declared types. Its results must be declared dynamic.
std::vector<Shape> result_shapes(const Function& function, const Call& call);

/// The parts of an entry of Graph::origins, such as "aten::add.Tensor (layer1.0)".
struct Origin {
  std::string_view name;
  /// Call::origin, which may be empty.
  std::string_view module;
};
Origin split_origin(std::string_view origin);

}  // namespace ingot::ops
