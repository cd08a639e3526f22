#pragma once

#include <optional>

#include "core/capabilities.h"
#include "ir/graph.h"

namespace ingot::passes {

/// A promise by the caller: attention over a cache of `capacity` keys sees none but the first `visible`.
struct KeyLimit {
  std::int64_t capacity;
  std::int64_t visible;
};

struct Options {
  /// Rounds the float32 operands of matrix products, convolutions and attention to this half precision.
  std::optional<DType> product_dtype;
  /// Turns what depends only on weights into weights with recipes. Off when compiling such a recipe.
  bool fold_constants = true;
  std::optional<KeyLimit> key_limit;
};

/// Runs every pass. The result has the same inputs, outputs and states, and is ready for schedule::make_plan.
ir::Graph optimize(ir::Graph graph, const Capabilities& device, const Options& options = {});

}  // namespace ingot::passes
