#pragma once

#include <span>

#include "ingot/tensor.h"
#include "ops/sizes.h"

namespace ingot::runtime {

/// Throws, naming the input, the dim and the rule, unless the inputs' sizes are what the export assumed. The
/// inputs must have the right dtypes and ranks. Allocates only to report.
void check_sizes(const ops::DeclaredSizes& sizes, std::span<const Tensor> inputs);

}  // namespace ingot::runtime
