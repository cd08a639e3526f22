#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ingot/tensor.h"

// Dtypes and shapes.
namespace ingot {

using std::int64_t;

/// Whether programs can compute with it, rather than only store it.
bool is_computable(DType dtype);
std::optional<DType> dtype_from_code(int64_t scalar_type);
std::optional<DType> dtype_from_name(std::string_view name);

struct DLPackType {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  bool operator==(const DLPackType&) const = default;
};
/// Both throw for a type that the other side lacks.
DLPackType dlpack_type_of(DType dtype);
DType dtype_from_dlpack(DLPackType type);

/// Throws on a negative extent, and on a count so large that byte offsets could overflow.
int64_t element_count(const Shape& shape);
Shape row_major_strides(const Shape& shape);
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::Float32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t element_count() const { return ingot::element_count(shape); }
  std::size_t byte_count() const { return static_cast<std::size_t>(element_count()) * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// As "float32[2, 3]".
std::string to_string(const TensorType& type);

}  // namespace ingot
