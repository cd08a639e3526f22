#pragma once

#include <algorithm>
#include <vector>

#include "core/sizes/size.h"

// Shapes and types whose extents are sizes. They convert to and from the plain ones, as a Size does.
namespace ingot {

class Sizes : public std::vector<Size> {
 public:
  using vector::vector;
  Sizes() = default;
  Sizes(const Shape& shape) : vector(shape.begin(), shape.end()) {}  // NOLINT(google-explicit-constructor)
  operator Shape() const { return {begin(), end()}; }                // NOLINT(google-explicit-constructor)

  Shape at(SizeValues values) const;
  Shape traced() const;

  friend bool operator==(const Sizes& a, const Sizes& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
};

inline bool are_same(std::span<const Size> a, std::span<const Size> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), is_same);
}
inline bool are_constant(std::span<const Size> sizes) {
  return std::all_of(sizes.begin(), sizes.end(), [](Size size) { return size.is_constant(); });
}

Size element_count(const Sizes& shape);
Sizes row_major_strides(const Sizes& shape);
/// With the traced values, for messages.
std::string to_string(const Sizes& shape);
std::string formula_of(std::span<const Size> shape);

struct ValueType {
  ValueType() = default;
  ValueType(DType dtype, Sizes shape) : dtype(dtype), shape(std::move(shape)) {}
  ValueType(const TensorType& type)
      : ValueType(type.dtype, type.shape) {}              // NOLINT(google-explicit-constructor)
  operator TensorType() const { return {dtype, shape}; }  // NOLINT(google-explicit-constructor)

  int rank() const { return static_cast<int>(shape.size()); }
  Size element_count() const { return ingot::element_count(shape); }
  Size byte_count() const { return element_count() * size_of(dtype); }
  TensorType at(SizeValues values) const { return {dtype, shape.at(values)}; }
  TensorType traced() const { return {dtype, shape.traced()}; }
  friend bool operator==(const ValueType&, const ValueType&) = default;

  DType dtype = DType::Float32;
  Sizes shape;
};

inline bool is_same_type(const ValueType& a, const ValueType& b) {
  return a.dtype == b.dtype && are_same(a.shape, b.shape);
}
std::string to_string(const ValueType& type);

}  // namespace ingot
