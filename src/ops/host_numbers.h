#pragma once

#include <optional>

#include "ir/build.h"

namespace ingot::ops {

/// The value of a number that is arithmetic on sizes and literals alone, such as `int(sqrt(n))`. It pins
/// those sizes, which spares the device a probe.
std::optional<Scalar> computed_from_sizes(ir::Value number);

}  // namespace ingot::ops
