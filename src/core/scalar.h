#pragma once

#include <bit>
#include <concepts>
#include <string>
#include <tuple>

#include "core/types.h"

namespace ingot {

/// One element of any computable dtype: a double, or an int64 for the integers and bool.
class Scalar {
 public:
  Scalar() = default;
  // Implicit, so that numbers read as numbers in graph-building code.
  template <std::integral T>
  Scalar(T value) : bits_(static_cast<int64_t>(value)) {}  // NOLINT(google-explicit-constructor)
  template <std::floating_point T>
  Scalar(T value)  // NOLINT(google-explicit-constructor)
      : bits_(std::bit_cast<int64_t>(static_cast<double>(value))), is_float_(true) {}

  static Scalar load(DType dtype, const void* address);
  void store(DType dtype, void* address) const;

  bool is_float() const { return is_float_; }
  double to_double() const { return is_float_ ? std::bit_cast<double>(bits_) : static_cast<double>(bits_); }
  /// Truncates; a float with no int64 value gives the lowest one, as PyTorch does on x86.
  int64_t to_int() const;
  bool to_bool() const { return is_float_ ? to_double() != 0 : bits_ != 0; }
  /// The value as `dtype` holds it: rounded, truncated or wrapped.
  Scalar cast(DType dtype) const;

  int64_t bits() const { return bits_; }
  auto fields() const { return std::tie(bits_, is_float_); }
  /// Compares bits, so NaN equals itself and the two zeros differ.
  bool operator==(const Scalar&) const = default;

 private:
  int64_t bits_ = 0;
  bool is_float_ = false;
};

std::string to_string(Scalar value);

/// Infinite for the floats.
Scalar lowest_value(DType dtype);
Scalar highest_value(DType dtype);

}  // namespace ingot
