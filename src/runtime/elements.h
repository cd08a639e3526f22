#pragma once

#include "core/scalar.h"

// Single elements of a row-major tensor on the CPU.
namespace ingot::runtime {

inline std::byte* element_address(const Tensor& tensor, int64_t position) {
  return static_cast<std::byte*>(tensor.data()) + position * size_of(tensor.dtype());
}

inline Scalar element_of(const Tensor& tensor, int64_t position) {
  return Scalar::load(tensor.dtype(), element_address(tensor, position));
}

}  // namespace ingot::runtime
