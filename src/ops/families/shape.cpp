#include <algorithm>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

/// Replaces a -1 by the extent that makes `count` elements.
Sizes with_inferred_extent(Sizes shape, Size count) {
  const auto open = std::find(shape.begin(), shape.end(), -1);
  if (open == shape.end()) return shape;
  *open = 1;
  const Size rest = element_count(shape);
  *open = -1;
  if (rest == 0 || count % rest != 0) fail("{} elements cannot take the shape {}", count, to_string(shape));
  *open = count / rest;
  return shape;
}

Value view_as_shape(Value x, const Sizes& shape) {
  return reshape(x, with_inferred_extent(shape, x.element_count()));
}

Value flatten_range(Value x, int64_t given_first, int64_t given_last) {
  x = at_least_1d(x);
  const int first = wrap_dim(given_first, x.rank());
  const int end = wrap_dim(given_last, x.rank()) + 1;
  if (first >= end) fail("the first dim comes after the last");
  const Size merged = extent_of(x, dim_range(first, end));
  return reshape(x, joined(joined(extents(x, 0, first), {merged}), extents(x, end, x.rank())));
}

Value squeeze_listed(Context& context, Value x, const std::optional<Shape>& listed) {
  Dims dims = listed ? wrap_dims(*listed, x.rank()) : dim_range(0, x.rank());
  std::erase_if(dims, [&](int dim) { return x.size(dim) != 1; });
  if (!context.fixed_shape() && x.rank() - std::ssize(dims) < context.declared().rank()) {
    fail("it would drop a dynamic dim of {} that the export kept; name the dims to squeeze",
         to_string(x.type()));
  }
  return squeeze(x, dims);
}

Value swap_dims(Value x, int64_t first, int64_t second) {
  return transpose(at_least_1d(x), wrap_dim(first, x.rank()), wrap_dim(second, x.rank()));
}

Value expand_to(Value x, Sizes shape, Unused /*implicit*/) {
  for (int back = 1; back <= x.rank() && back <= shape.size(); ++back) {
    Size& extent = shape[shape.size() - back];
    if (extent == -1) extent = x.size(-back);
  }
  return expand(x, shape);
}

Value repeat_tiles(Value x, const Sizes& repeats) {
  expect_rank("the tensor to repeat", x, 0, static_cast<int>(repeats.size()));
  x = reshape(x, joined(Sizes(repeats.size() - x.rank(), 1), x.shape()));
  for (int dim = 0; dim < x.rank(); ++dim) {
    Sizes shape = x.shape();
    Sizes tiled = shape;
    tiled.insert(tiled.begin() + dim, repeats[dim]);
    const Value tiles = expand(unsqueeze(x, dim), tiled);
    shape[dim] *= repeats[dim];
    x = reshape(tiles, shape);
  }
  return x;
}

Value flip_dims(Value x, const Shape& dims) {
  for (const int dim : wrap_dims(dims, x.rank())) x = flip(x, dim);
  return x;
}

Value pixel_shuffle(Value x, int64_t factor) {
  expect_rank("the input", x, 3, kMaxRank);
  const Size channels = x.size(-3) / bounded("the factor", factor, 1) / factor;
  const Sizes batch = extents(x, 0, x.rank() - 3);
  const Size height = x.size(-2);
  const Size width = x.size(-1);
  x = reshape(x, {element_count(batch), channels, factor, factor, height, width});
  return reshape(permute(x, {0, 1, 4, 2, 5, 3}), joined(batch, {channels, height * factor, width * factor}));
}

Value pixel_unshuffle(Value x, int64_t factor) {
  expect_rank("the input", x, 3, kMaxRank);
  const Sizes batch = extents(x, 0, x.rank() - 3);
  const Size channels = x.size(-3);
  const Size height = x.size(-2) / bounded("the factor", factor, 1);
  const Size width = x.size(-1) / factor;
  x = reshape(x, {element_count(batch), channels, height, factor, width, factor});
  return reshape(permute(x, {0, 1, 3, 5, 2, 4}), joined(batch, {channels * factor * factor, height, width}));
}

Value unfold_dim(Value x, int64_t dim, Size size, int64_t step) {
  const Value source = at_least_1d(x);
  const int axis = wrap_dim(dim, x.rank());
  Sizes empty = joined(source.shape(), {0});
  empty[axis] = empty[axis] / bounded("the step", step, 1) + 1;
  const Value windows = size == 0 ? full(*x.graph, {x.dtype(), empty}, 0) : window(source, axis, size, step);
  return x.rank() == 0 ? reshape(windows, {size}) : windows;
}

/// Where the elements of a strided view lie among those of `x`, in row-major order.
Value strided_positions(Context& context, Value x, const Sizes& shape, const Sizes& strides,
                        std::optional<Size> offset) {
  if (strides.size() != shape.size()) fail("there are {} sizes but {} strides", shape.size(), strides.size());
  if (element_count(shape) == 0) return full(context.graph(), {DType::Int64, shape}, 0);
  Size last = offset.value_or(0);
  Value positions = full_of_size(context.graph(), {DType::Int64, shape}, last);
  for (int dim = 0; dim < shape.size() && last >= 0 && last < x.element_count(); ++dim) {
    if (shape[dim] == 1) continue;
    const bool is_valid =
        strides[dim] >= 0 && strides[dim].traced() <= x.element_count().traced() / (shape[dim].traced() - 1);
    last = is_valid ? last + strides[dim] * (shape[dim] - 1) : Size(-1);
    positions = shifted(scaled(iota(context.graph(), shape, dim), strides[dim]), positions);
  }
  if (last < 0 || last >= x.element_count()) fail("the view reaches outside {}", to_string(x.type()));
  return positions;
}

Value as_strided(Context& context, Value x, const Sizes& shape, const Sizes& strides,
                 std::optional<Size> offset) {
  const Value positions = strided_positions(context, x, shape, strides, offset);
  if (positions.element_count() == 0) return full(context.graph(), {x.dtype(), shape}, 0);
  return context.gather(flattened(x), {positions});
}

Value as_strided_scatter(Context& context, Value x, Value source, const Sizes& shape, const Sizes& strides,
                         std::optional<Size> offset) {
  const Value positions = strided_positions(context, x, shape, strides, offset);
  if (positions.element_count() == 0) return x;
  return reshape(context.scatter(flattened(x), expand(source, shape), {positions}), x.shape());
}

Values diagonal_indices(Value x, Size offset, int64_t given_rows, int64_t given_columns) {
  const Dims pair = wrap_dims({given_rows, given_columns}, x.rank());
  offset = std::clamp(offset, -x.size(pair[0]), x.size(pair[1]));
  const Size first_row = std::max<Size>(-offset, 0);
  const Size first_column = std::max<Size>(offset, 0);
  Sizes shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != pair[0] && dim != pair[1]) shape.push_back(x.size(dim));
  }
  shape.push_back(std::min(x.size(pair[0]) - first_row, x.size(pair[1]) - first_column));

  Values indices;
  for (int dim = 0, kept = 0; dim < x.rank(); ++dim) {
    if (dim == pair[0] || dim == pair[1]) {
      indices.push_back(
          shifted(iota(*x.graph, shape, x.rank() - 2), dim == pair[0] ? first_row : first_column));
    } else {
      indices.push_back(iota(*x.graph, shape, kept++));
    }
  }
  return indices;
}

template <bool upper>
Value triangle(Value x, Operand diagonal) {
  expect_rank("the input", x, 2, kMaxRank);
  const Sizes matrix{x.size(-2), x.size(-1)};
  const Value above = iota(*x.graph, matrix, 1) - iota(*x.graph, matrix, 0);
  return where(upper ? above >= diagonal.to(DType::Int64) : above <= diagonal.to(DType::Int64), x, 0);
}

/// The inverse of unfold, where windows that overlap are summed.
Value overlap_add(Context& context, Value windows, const Sizes& shape, int64_t given_dim, Size size,
                  int64_t step) {
  if (shape.empty()) return reshape(windows, {});
  const int rank = static_cast<int>(shape.size());
  expect_rank("the windows", windows, rank + 1, rank + 1);
  const int dim = wrap_dim(given_dim, rank);
  step = bounded("the step", step, 1);
  // Each element looks up the few windows that cover it, so nothing is scattered.
  const int64_t overlap = (static_cast<int64_t>(bounded("the size", size, 0)) + step - 1) / step;
  const Value position = counter(context.graph(), shape[dim], dim, rank + 1);
  const Value window = position / step - counter(context.graph(), overlap, rank, rank + 1);
  const Value offset = position - window * step;
  const Value covers = (window >= 0) & (window < windows.size(dim)) & (offset < size);
  std::vector<Value> indices;
  indices.reserve(rank + 1);
  for (int other = 0; other < rank; ++other)
    indices.push_back(other == dim ? where(covers, window, 0)
                                   : counter(context.graph(), shape[other], other, rank + 1));
  indices.push_back(where(covers, offset, 0));
  if (windows.element_count() == 0) return full(context.graph(), {windows.dtype(), shape}, 0);
  return reshape(reduce(ReduceOp::Sum, where(covers, widened(context.gather(windows, indices)), 0), {rank}),
                 shape);
}

}  // namespace

void add_shape_operators(Table& table) {
  table.add("view view_copy reshape _unsafe_view executorch_prim::et_view", view_as_shape);
  table.add("flatten", flatten_range);
  table.add("unflatten", [](Value x, int64_t given_dim, const Sizes& parts) {
    const int dim = wrap_dim(given_dim, x.rank());
    return unflatten(x, dim, with_inferred_extent(parts, x.size(dim)));
  });
  table.add("squeeze squeeze_copy", squeeze_listed);
  table.add("unsqueeze unsqueeze_copy",
            [](Value x, int64_t dim) { return unsqueeze(x, wrap_dim(dim, x.rank() + 1)); });
  table.add("permute permute_copy",
            [](Value x, const Shape& order) { return permute(x, wrap_dims(order, x.rank())); });
  table.add("transpose transpose_copy", swap_dims);
  table.add("t t_copy", [](Value x) { return swap_dims(x, 0, -1); });
  table.add("expand expand_copy", expand_to);
  table.add("repeat", repeat_tiles);
  table.add("flip", flip_dims);
  table.add("pixel_shuffle", pixel_shuffle);
  table.add("pixel_unshuffle", pixel_unshuffle);
  table.add("unfold unfold_copy", unfold_dim);
  table.add("unfold_backward", overlap_add);
  table.add("as_strided_copy", as_strided);
  table.add("as_strided_scatter", as_strided_scatter);
  table.add("diagonal diagonal_copy",
            [](Context& context, Value x, int64_t offset, int64_t rows, int64_t columns) {
              return context.gather(x, diagonal_indices(x, offset, rows, columns));
            });
  table.add("diagonal_scatter",
            [](Context& context, Value x, Value source, int64_t offset, int64_t rows, int64_t columns) {
              return context.scatter(x, source, diagonal_indices(x, offset, rows, columns));
            });
  table.add("tril", triangle<false>);
  table.add("triu", triangle<true>);
}

}  // namespace ingot::ops
