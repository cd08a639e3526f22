#pragma once

#include <string>

#include "ir/graph.h"

namespace ingot::testing {

/// The first method of a program whose weights are external, with zeros in their place.
ir::Graph lower_without_weights(const std::string& path);

/// A two-layer miniature of a benchmark model, as "resnet50".
ir::Graph miniature(const std::string& name);

/// With a padding mask, and a mean over the tokens.
ir::Graph encoder_layer(DType dtype, Size batch, Size length);

}  // namespace ingot::testing
