#pragma once

#include <span>

#include "ir/interpreter.h"

namespace ingot::tools {

/// Whether a scatter of this graph, which has no states, puts two values in one place on these inputs. A
/// device may then keep either.
bool writes_a_place_twice(ir::Graph graph, std::span<const ir::Array> inputs);

}  // namespace ingot::tools
