#pragma once

#include <functional>
#include <vector>

#include "ops/context.h"

// Index tensors for gather and scatter.
namespace ingot::ops {

/// The most elements that a table computed while lowering may have.
inline constexpr int64_t kMaxTableSize = int64_t{1} << 25;

/// A constant whose elements `element` gives, by row-major position.
Value host_table(ir::Graph& graph, TensorType type, const std::function<Scalar(int64_t)>& element);

/// Converts integers to int64, and refuses anything else.
Value as_index(Value index);
/// Counts negative indices from the end.
Value wrap_index(Value index, Size extent);
/// `end - start` for two int64 numbers, if that is known even though they may not be.
std::optional<Size> known_distance(Value start, Value end);

/// Indices into `x` that put the dims of `index` in place of `dim`, and pass the other dims through.
std::vector<Value> indices_replacing(Value x, int dim, Value index);
/// Indices of the shape of `index`: itself for `dim`, and each element's own coordinate for the other dims.
std::vector<Value> indices_along(int dim, Value index);

inline Value take(Context& context, Value x, int dim, Value index) {
  return context.gather(x, indices_replacing(x, dim, index));
}
/// How many elements of `sorted` come before each value. `sorted` is a vector, or has a row for each row of
/// values.
Value insertion_points(Context& context, Value sorted, Value values, bool after_equal);
/// The row-major position of each element of `shape`.
Value linear_positions(ir::Graph& graph, const Sizes& shape);

}  // namespace ingot::ops
