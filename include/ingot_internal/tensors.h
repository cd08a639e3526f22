#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ingot/program.h"

// Making a method's inputs, and reading and judging its outputs.
namespace ingot::runtime {

/// As "float32[2, 3]", "float32[2, 8] at most" or "int64 number".
std::string describe(const TensorSpec& spec);
/// Throws unless the input is what the spec allows.
void check_input(const TensorSpec& spec, const Tensor& input, std::size_t position);

/// On the CPU, with dynamic extents at their bounds. Floats are the same scatter over [-1, 1) each time, and
/// other elements are `integer`.
std::vector<Tensor> sample_inputs(std::span<const TensorSpec> specs, int integer = 1);

/// A row-major copy on the CPU in another computable dtype.
Tensor converted(const Tensor& tensor, DType dtype);
/// The same for a row-major input on the CPU, which may be of any unsigned dtype too. Throws if an element
/// would change, other than by rounding a float.
Tensor converted_without_loss(const Tensor& input, DType dtype, std::size_t position);

using Number = std::variant<bool, std::int64_t, double>;

/// These two take a row-major tensor on the CPU, of a computable dtype.
Number get_element(const Tensor& tensor, std::int64_t position);
void set_element(const Tensor& tensor, std::int64_t position, Number value);

/// A float passes if |got - expected| <= absolute + relative * |expected|. Other dtypes must be equal.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// Says where and by how much the tensors differ, if they do. NaN matches NaN.
std::optional<std::string> find_difference(std::span<const Tensor> got, std::span<const Tensor> expected,
                                           Tolerance tolerance);

}  // namespace ingot::runtime
