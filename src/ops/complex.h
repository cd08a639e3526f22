#pragma once

#include <functional>

#include "ops/algebra.h"

// No primitive knows complex numbers. A variable holds them as floats, with a last dim for the two parts.
namespace ingot::ops {

inline bool is_complex(DType dtype) { return dtype == DType::Complex64 || dtype == DType::Complex128; }
/// That of the two parts, or else `dtype` itself.
DType part_dtype(DType dtype);

struct Complex {
  Value real;
  Value imaginary;

  static Complex from_parts(Value parts);
  Value parts() const;

  /// Does the same to both parts.
  Complex each(const std::function<Value(Value)>& change) const { return {change(real), change(imaginary)}; }
  Complex to(DType dtype) const { return {cast(real, dtype), cast(imaginary, dtype)}; }
  Complex conjugate() const { return {real, -imaginary}; }
  bool is_real() const;
};

/// The product under any bilinear `times`. It leaves out the terms of a factor that is real.
Complex product(const Complex& a, const Complex& b, const std::function<Value(Value, Value)>& times);
inline Complex operator*(const Complex& a, const Complex& b) {
  return product(a, b, [](Value x, Value y) { return x * y; });
}

}  // namespace ingot::ops
