#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/common/routine.h"
#include "ingot/program.h"

namespace ingot::runtime {

std::vector<TensorSpec> input_specs(const formats::Routine& routine);
std::vector<TensorSpec> output_specs(const ops::Function& function);

/// As "float32[2, 3]", "float32[2, 8] at most" or "int64 number".
std::string describe(const TensorSpec& spec);

/// These throw unless the inputs are what the specs allow.
void check_input(const TensorSpec& spec, const Tensor& input, std::size_t position);
void check_inputs(std::span<const TensorSpec> specs, const ops::DeclaredSizes& sizes,
                  std::span<const Tensor> inputs);

}  // namespace ingot::runtime
