#include <algorithm>

#include "core/fail.h"
#include "ir/build.h"
#include "ir/build_support.h"

namespace ingot::ir {
namespace {

Value add_view(Op op, Value x, Sizes shape) {
  ValueType type{x.dtype(), std::move(shape)};
  if (const auto value = uniform_value(x)) return full(*x.graph, std::move(type), *value);
  if (const auto size = uniform_size(x)) return full_of_size(*x.graph, std::move(type), *size);
  return detail::add_node(std::move(op), {x}, std::move(type));
}

/// The dim of `reshaped` that walks over the same elements as `dim` of `shape`, if there is one.
std::optional<int> same_dim_after_reshape(const Sizes& shape, int dim, const Sizes& reshaped) {
  const Size stride = row_major_strides(shape)[dim];
  const Sizes strides = row_major_strides(reshaped);
  for (int candidate = 0; candidate < reshaped.size(); ++candidate) {
    if (is_same(reshaped[candidate], shape[dim]) && is_same(strides[candidate], stride)) return candidate;
  }
  return std::nullopt;
}

}  // namespace

Size detail::window_count(Size extent, Size size, int64_t stride, int64_t dilation) {
  check_size("window size", size, 1);
  check_size("stride", stride, 1);
  check_size("dilation", dilation, 1);
  if (extent < 1 || size - 1 > (extent - 1) / dilation) {
    fail("a window of size {} and dilation {} does not fit into {} elements", size, dilation, extent);
  }
  return (extent - 1 - (size - 1) * dilation) / stride + 1;
}

Value reshape(Value x, Sizes shape) {
  if (element_count(shape) != x.element_count()) {
    fail("{} cannot be reshaped to {}", to_string(x.type()), ingot::to_string(shape));
  }
  if (x.node().is<op::Reshape>()) x = x.operand(0);
  if (are_same(x.node().type.shape, shape)) return x;
  if (const auto* counter = x.node().as<op::Iota>()) {
    if (const auto dim = same_dim_after_reshape(x.shape(), counter->dim, shape))
      return iota(*x.graph, shape, *dim);
  }
  return add_view(op::Reshape{}, x, std::move(shape));
}

Value permute(Value x, std::vector<int> order) {
  std::vector<int> sorted = order;
  std::sort(sorted.begin(), sorted.end());
  bool valid = sorted.size() == x.rank();
  for (int dim = 0; dim < sorted.size(); ++dim) valid &= sorted[dim] == dim;
  if (!valid) {
    fail("{} is not an order of the dims of {}", ingot::to_string(Shape(order.begin(), order.end())),
         to_string(x.type()));
  }
  if (const auto* inner = x.node().as<op::Permute>()) {
    for (int& dim : order) dim = inner->order[dim];
    x = x.operand(0);
  }
  if (order == sorted) return x;
  Sizes shape;
  for (const int dim : order) shape.push_back(x.size(dim));
  if (const auto* counter = x.node().as<op::Iota>()) {
    const auto dim = std::find(order.begin(), order.end(), counter->dim) - order.begin();
    return iota(*x.graph, std::move(shape), static_cast<int>(dim));
  }
  return add_view(op::Permute{std::move(order)}, x, std::move(shape));
}

Value transpose(Value x, int first, int second) {
  if (first < 0) first += x.rank();
  if (second < 0) second += x.rank();
  detail::check_dim(x, first);
  detail::check_dim(x, second);
  std::vector<int> order(x.rank());
  for (int dim = 0; dim < x.rank(); ++dim) order[dim] = dim;
  std::swap(order[first], order[second]);
  return permute(x, std::move(order));
}

Value slice(Value x, int dim, Size start, Size count, int64_t step) {
  detail::check_dim(x, dim);
  Sizes shape = x.shape();
  const Size extent = shape[dim];
  if (count == 0 || is_same(count, 1)) step = 1;
  const auto fits = [&] {
    if (start < 0 || start >= extent || step == 0 || step < -kMaxElements) return false;
    return count - 1 <= (step > 0 ? (extent - 1 - start) / step : start / -step);
  };
  if (count < 0 || (count > 0 && !fits())) {
    fail("{} elements from {} in steps of {} do not lie within dim {} of {}", count, start, step, dim,
         to_string(x.type()));
  }
  if (is_same(count, extent) && step == 1) return x;
  shape[dim] = count;
  return add_view(op::Slice{dim, start, step}, x, std::move(shape));
}

Value expand(Value x, const Sizes& shape) {
  if (are_same(x.node().type.shape, shape)) return x;
  // `shape` may belong to a node, which adding nodes can move.
  Sizes target = shape;
  Sizes source = x.shape();
  bool valid = source.size() <= target.size();
  if (valid) source.insert(source.begin(), target.size() - source.size(), 1);
  for (std::size_t dim = 0; valid && dim < target.size(); ++dim) {
    valid = is_same(source[dim], 1) || source[dim] == target[dim] || source[dim] == 1;
  }
  if (!valid) fail("{} cannot be expanded to {}", to_string(x.type()), ingot::to_string(target));

  if (x.node().is<op::Expand>()) return expand(x.operand(0), target);
  for (std::size_t dim = 0; dim < target.size(); ++dim) {
    if (!is_same(source[dim], 1)) source[dim] = source[dim] == target[dim] ? target[dim] : Size(1);
  }
  x = reshape(x, source);
  if (are_same(source, target)) return x;
  if (const auto* counter = x.node().as<op::Iota>()) return iota(*x.graph, std::move(target), counter->dim);
  if (x.node().is<op::Expand>()) x = x.operand(0);
  return add_view(op::Expand{}, x, std::move(target));
}

Value pad(Value x, Sizes before, Sizes after, Scalar fill) {
  if (before.size() != x.rank() || after.size() != x.rank()) {
    fail("padding {} needs {} amounts on each side", to_string(x.type()), x.rank());
  }
  Sizes shape = x.shape();
  for (int dim = 0; dim < x.rank(); ++dim) {
    detail::check_size("padding", before[dim], -kMaxElements);
    detail::check_size("padding", after[dim], -kMaxElements);
    // Asked this way round, an amount that may or may not be 0 leaves no guard.
    const Size start = before[dim] < 0 ? -before[dim] : Size(0);
    const Size kept = shape[dim] - start + (after[dim] < 0 ? after[dim] : Size(0));
    shape[dim] += before[dim] + after[dim];
    x = slice(x, dim, start, std::max<Size>(kept, 0));
    before[dim] += start;
  }
  if (are_same(x.node().type.shape, shape)) return x;
  fill = fill.cast(x.dtype());
  if (x.element_count() == 0 || uniform_value(x) == fill) return full(*x.graph, {x.dtype(), shape}, fill);
  return detail::add_node(op::Pad{std::move(before), fill}, {x}, {x.dtype(), std::move(shape)});
}

Value window(Value x, int dim, Size size, int64_t stride, int64_t dilation) {
  detail::check_dim(x, dim);
  Sizes shape = x.shape();
  shape[dim] = detail::window_count(shape[dim], size, stride, dilation);
  shape.push_back(size);
  return add_view(op::Window{dim, stride, dilation}, x, std::move(shape));
}

Value concat(std::span<const Value> pieces, int dim) {
  if (pieces.empty()) fail("there is nothing to concatenate");
  detail::check_dim(pieces.front(), dim);
  ValueType type = pieces.front().type();
  type.shape[dim] = 0;
  Size extent = 0;
  std::vector<Value> kept;
  for (const Value piece : pieces) {
    ValueType others = piece.type();
    if (others.rank() == type.rank()) others.shape[dim] = 0;
    if (others != type) {
      fail("{} and {} cannot be concatenated along dim {}", to_string(pieces.front().type()),
           to_string(piece.type()), dim);
    }
    extent += piece.size(dim);
    detail::check_size("extent", extent, 0);
    others.shape = type.shape;
    others.shape[dim] = piece.size(dim);
    if (piece.element_count() > 0) kept.push_back(reshape(piece, others.shape));
  }
  type.shape[dim] = extent;
  Graph& graph = *pieces.front().graph;
  if (kept.empty()) return full(graph, std::move(type), 0);
  if (kept.size() == 1) return kept.front();
  const auto value = uniform_value(kept.front());
  if (value &&
      std::all_of(kept.begin(), kept.end(), [&](Value piece) { return uniform_value(piece) == value; })) {
    return full(graph, std::move(type), *value);
  }
  return detail::add_node(op::Concat{dim}, kept, std::move(type));
}

}  // namespace ingot::ir
