#pragma once

#include <span>
#include <vector>

#include "formats/common/routine.h"
#include "ingot_internal/tensors.h"

namespace ingot::runtime {

std::vector<TensorSpec> input_specs(const formats::Routine& routine);
std::vector<TensorSpec> output_specs(const formats::Routine& routine);

/// Throws unless the inputs are what the specs and the declared sizes allow.
void check_inputs(std::span<const TensorSpec> specs, const ops::DeclaredSizes& sizes,
                  std::span<const Tensor> inputs);

}  // namespace ingot::runtime
