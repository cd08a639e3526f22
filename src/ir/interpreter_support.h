#pragma once

#include "ir/interpreter.h"

// What the files behind interpreter.h share.
namespace ingot::ir::detail {

using Operands = std::span<const Array* const>;

/// Calls `visit(position, coordinates)` for each element of `shape`, in row-major order.
template <class Visit>
void for_each_element(const Shape& shape, Visit visit) {
  const int64_t count = element_count(shape);
  Shape coordinates(shape.size());
  for (int64_t position = 0; position < count; ++position) {
    visit(position, static_cast<const Shape&>(coordinates));
    for (std::size_t dim = shape.size(); dim-- > 0 && ++coordinates[dim] == shape[dim];) coordinates[dim] = 0;
  }
}

void run_matmul(Operands operands, Array& result);
void run_conv(const op::Conv& geometry, Operands operands, Array& result);
void run_attention(const op::Attention& options, Operands operands, Array& result);

}  // namespace ingot::ir::detail
