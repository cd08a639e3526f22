#include "runtime/checking.h"

#include <cmath>
#include <limits>

#include "core/fail.h"
#include "runtime/elements.h"

namespace ingot::runtime {
namespace {

/// 0 for elements that match.
double mismatch_size(Scalar got, Scalar expected, Tolerance tolerance) {
  const double distance = std::abs(got.to_double() - expected.to_double());
  if (!got.is_float()) return got == expected ? 0 : std::max(distance, 1.0);
  const bool both_nan = std::isnan(got.to_double()) && std::isnan(expected.to_double());
  if (both_nan || got.to_double() == expected.to_double()) return 0;
  if (!std::isfinite(distance)) return std::numeric_limits<double>::infinity();
  return distance <= tolerance.absolute + tolerance.relative * std::abs(expected.to_double()) ? 0 : distance;
}

Shape coordinates_of(int64_t position, const Shape& shape) {
  Shape coordinates(shape.size());
  for (std::size_t dim = shape.size(); dim-- > 0; position /= shape[dim])
    coordinates[dim] = position % shape[dim];
  return coordinates;
}

}  // namespace

std::optional<std::string> tensor_difference(const Tensor& got, const Tensor& expected, Tolerance tolerance) {
  const TensorType got_type{got.dtype(), got.shape()};
  const TensorType expected_type{expected.dtype(), expected.shape()};
  if (got_type != expected_type) {
    return fmt::format("is {}, but {} was expected", to_string(got_type), to_string(expected_type));
  }
  const int64_t total = got.element_count();
  int64_t count = 0;
  int64_t worst = 0;
  double worst_size = 0;
  for (int64_t position = 0; position < total; ++position) {
    const double size = mismatch_size(element_of(got, position), element_of(expected, position), tolerance);
    count += size > 0 ? 1 : 0;
    if (size <= worst_size) continue;
    worst_size = size;
    worst = position;
  }
  if (count == 0) return std::nullopt;
  return fmt::format(
      "differs in {} of {} elements, most at {}: got {}, expected {}, off by {:g} (rtol {:g}, atol {:g})",
      count, total, to_string(coordinates_of(worst, got.shape())), to_string(element_of(got, worst)),
      to_string(element_of(expected, worst)), worst_size, tolerance.relative, tolerance.absolute);
}

Tolerance tolerance_for(const formats::Routine& routine, Precision precision) {
  bool has_8_bits = false;  // of mantissa
  bool has_11_bits = false;
  for (const Precision rounding : {precision, routine.precision}) {
    has_8_bits |= rounding == Precision::BFloat16 || rounding == Precision::Int8;
    has_11_bits |= rounding == Precision::Float16 || rounding == Precision::TF32;
  }
  for (const ops::Variable& variable : routine.function.variables) {
    has_8_bits |= variable.type.dtype == DType::BFloat16;
    has_11_bits |= variable.type.dtype == DType::Float16;
  }
  const double bound = has_8_bits ? 5e-2 : has_11_bits ? 1e-2 : 1e-4;
  return {bound, bound};
}

std::optional<std::string> find_difference(std::span<const Tensor> got, std::span<const Tensor> expected,
                                           Tolerance tolerance) {
  if (got.size() != expected.size()) {
    return fmt::format("there are {} outputs, but {} were expected", got.size(), expected.size());
  }
  for (std::size_t i = 0; i < got.size(); ++i) {
    const auto difference =
        tensor_difference(got[i].to(Device::cpu()), expected[i].to(Device::cpu()), tolerance);
    if (difference) return fmt::format("output {} {}", i, *difference);
  }
  return std::nullopt;
}

}  // namespace ingot::runtime
