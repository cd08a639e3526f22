#pragma once

#include <optional>
#include <string>

#include "formats/common/routine.h"
#include "ingot_internal/tensors.h"

// Whether a method's outputs are the expected ones.
namespace ingot::runtime {

/// By the narrowest float that the routine holds or, under `precision`, rounds to.
Tolerance tolerance_for(const formats::Routine& routine, Precision precision);

/// As find_difference, for two row-major tensors on the CPU.
std::optional<std::string> tensor_difference(const Tensor& got, const Tensor& expected, Tolerance tolerance);

}  // namespace ingot::runtime
