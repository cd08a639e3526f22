#include "core/sizes/sizes.h"

#include "core/fail.h"

namespace ingot {
namespace {

template <class Value>
Shape shape_from(const Sizes& sizes, const Value& value_of) {
  Shape shape(sizes.size());
  std::transform(sizes.begin(), sizes.end(), shape.begin(), value_of);
  return shape;
}

}  // namespace

Shape Sizes::at(SizeValues values) const {
  return shape_from(*this, [&](Size size) { return size.at(values); });
}

Shape Sizes::traced() const {
  return shape_from(*this, [](Size size) { return size.traced(); });
}

Size element_count(const Sizes& shape) {
  // Zeros are left out of the product so that the strides of an empty tensor cannot overflow either.
  Size count = 1;
  bool is_empty = false;
  for (const Size extent : shape) {
    if (extent < 1) {
      if (extent < 0) fail("shape {} has a negative extent", to_string(shape));
      is_empty = true;
      continue;
    }
    int64_t product = 0;
    if (__builtin_mul_overflow(count.traced(), extent.traced(), &product) || (count *= extent) > kMaxElements)
      fail("shape {} has more than 2^48 elements", to_string(shape));
  }
  return is_empty ? Size(0) : count;
}

Sizes row_major_strides(const Sizes& shape) {
  Sizes strides(shape.size());
  Size stride = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    strides[dim] = stride;
    stride *= std::max<Size>(shape[dim], 1);
  }
  return strides;
}

std::string to_string(const Sizes& shape) { return to_string(shape.traced()); }

std::string formula_of(std::span<const Size> shape) {
  std::string text;
  for (const Size extent : shape) text += (text.empty() ? "" : ", ") + formula_of(extent);
  return '[' + text + ']';
}

std::string to_string(const ValueType& type) { return to_string(type.traced()); }

}  // namespace ingot
