#include "ops/dims.h"

#include <algorithm>

#include "core/fail.h"

namespace ingot::ops {

int wrap_dim(int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  if (dim < -count || dim >= count) fail("dim {} is out of range for a tensor of {} dims", dim, rank);
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

Dims wrap_dims(const Shape& dims, int rank) {
  Dims wrapped;
  for (const int64_t given : dims) {
    const int dim = wrap_dim(given, rank);
    if (std::count(wrapped.begin(), wrapped.end(), dim) > 0) fail("dim {} is listed twice", dim);
    wrapped.push_back(dim);
  }
  return rank == 0 ? Dims{} : wrapped;
}

Dims dims_or_all(const std::optional<Shape>& dims, int rank) {
  return dims && !dims->empty() ? wrap_dims(*dims, rank) : dim_range(0, rank);
}

Dims dim_range(int first, int end) {
  Dims dims;
  for (int dim = first; dim < end; ++dim) dims.push_back(dim);
  return dims;
}

Size extent_of(Value x, const Dims& dims) {
  Size count = 1;
  for (const int dim : dims) count *= x.size(dim);
  return count;
}

Sizes extents(Value x, int first, int end) {
  Sizes shape;
  for (int dim = first; dim < end; ++dim) shape.push_back(x.size(dim));
  return shape;
}

Sizes joined(Sizes first, const Sizes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Size bounded(const char* what, Size value, Size lowest) {
  if (value < lowest) fail("{} must be at least {}, not {}", what, lowest, value);
  if (value > std::numeric_limits<std::int32_t>::max()) fail("{} must be below 2^31, not {}", what, value);
  return value;
}

Sizes per_axis(const char* what, Sizes values, int axes, int64_t lowest) {
  if (values.size() == 1) values = Sizes(axes, values.front());
  if (values.size() != axes) fail("{} needs {} values, not {}", what, axes, values.size());
  for (const Size value : values) bounded(what, value, lowest);
  return values;
}

void expect_rank(const char* what, Value x, int lowest, int highest) {
  if (x.rank() >= lowest && x.rank() <= highest) return;
  if (lowest == highest) fail("{} must have {} dims, but is {}", what, lowest, to_string(x.type()));
  fail("{} must have {} to {} dims, but is {}", what, lowest, highest, to_string(x.type()));
}

Value at_least_1d(Value x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

Value flattened(Value x) { return reshape(x, {x.element_count()}); }

Value unsqueeze(Value x, int dim) {
  Sizes shape = x.shape();
  shape.insert(shape.begin() + wrap_dim(dim, x.rank() + 1), 1);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, const Dims& dims) {
  Sizes shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (std::count(dims.begin(), dims.end(), dim) == 0) shape.push_back(x.size(dim));
  }
  return reshape(x, std::move(shape));
}

Value unflatten(Value x, int dim, const Sizes& parts) {
  return reshape(x, joined(joined(extents(x, 0, dim), parts), extents(x, dim + 1, x.rank())));
}

Value flip(Value x, int dim) { return slice(x, dim, x.size(dim) - 1, x.size(dim), -1); }

Value repeat_each(Value x, int dim, Size repeats) {
  Sizes shape = x.shape();
  Sizes copies = shape;
  copies.insert(copies.begin() + dim + 1, repeats);
  x = expand(unsqueeze(x, dim + 1), copies);
  shape[dim] *= repeats;
  return reshape(x, std::move(shape));
}

Value along(Value vector, int dim, int rank) {
  Sizes shape(rank, 1);
  shape[dim] = vector.element_count();
  return reshape(vector, std::move(shape));
}

Value counter(ir::Graph& graph, Size count, int dim, int rank) {
  Sizes shape(rank, 1);
  shape[dim] = count;
  return iota(graph, std::move(shape), dim);
}

Value pad_dim(Value x, int dim, Size before, Size after, Scalar fill) {
  Sizes befores(x.rank());
  Sizes afters(x.rank());
  befores[dim] = before;
  afters[dim] = after;
  return pad(x, std::move(befores), std::move(afters), fill);
}

Value mean_over(Value x, const Dims& dims) { return reduce(ReduceOp::Sum, x, dims) / extent_of(x, dims); }

Value norm_over(Value x, const Dims& dims, double order) {
  if (order == kInfinity) return maximum(reduce(ReduceOp::Max, abs(x), dims), 0);
  if (order == -kInfinity) return reduce(ReduceOp::Min, abs(x), dims);
  if (order == 0) return reduce(ReduceOp::Sum, cast(differs(x, 0), x.dtype()), dims);
  if (order == 1) return reduce(ReduceOp::Sum, abs(x), dims);
  if (order == 2) return sqrt(reduce(ReduceOp::Sum, x * x, dims));
  return power(reduce(ReduceOp::Sum, power(abs(x), order), dims), 1 / order);
}

}  // namespace ingot::ops
