#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/common/routine.h"
#include "ingot/program.h"

// Trying a method out: inputs to run it on, and whether its outputs are the expected ones.
namespace ingot::runtime {

/// A float passes if |got - expected| <= absolute + relative * |expected|. Other dtypes must be equal.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// By the narrowest float that the routine holds or, under `precision`, rounds to.
Tolerance tolerance_for(const formats::Routine& routine, Precision precision);

/// Says where and by how much the tensors differ, if they do. NaN matches NaN.
std::optional<std::string> find_difference(std::span<const Tensor> got, std::span<const Tensor> expected,
                                           Tolerance tolerance);

/// The same for two row-major tensors on the CPU.
std::optional<std::string> tensor_difference(const Tensor& got, const Tensor& expected, Tolerance tolerance);

/// On the CPU, with dynamic extents at their bounds. Floats are the same scatter over [-1, 1) each time, and
/// other elements are `integer`.
std::vector<Tensor> sample_inputs(std::span<const TensorSpec> specs, int integer = 1);

/// A row-major copy on the CPU in another computable dtype.
Tensor converted(const Tensor& tensor, DType dtype);

}  // namespace ingot::runtime
