#include <algorithm>
#include <array>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

using OptionalOperand = std::optional<Operand>;

/// `count` elements along a dim. The start is a 0-dim int64, which may be known only at run time.
struct SliceRange {
  int dim;
  Value start;
  Size count;
  int64_t step = 1;

  Value positions() const { return shifted(scaled(counter(*start.graph, count), step), start); }
};

Value read_range(Context& context, Value x, const SliceRange& range) {
  if (const auto start = uniform_size(range.start))
    return slice(x, range.dim, *start, range.count, range.step);
  return take(context, x, range.dim, range.positions());
}

Value write_range(Context& context, Value x, const SliceRange& range, Value source) {
  Sizes shape = x.shape();
  shape[range.dim] = range.count;
  source = expand(source, shape);
  if (are_same(shape, x.shape()) && uniform_value(range.start) == Scalar(0)) return source;
  return context.scatter(x, source, indices_replacing(x, range.dim, range.positions()));
}

/// As Python slices. `fixed` is the shape of the slice, where that is known without its bounds.
SliceRange python_slice(Context& context, Value x, int64_t given_dim, const OptionalOperand& given_start,
                        const OptionalOperand& given_end, int64_t step, const std::optional<Sizes>& fixed) {
  const int dim = wrap_dim(given_dim, x.rank());
  const Size extent = x.size(dim);
  if (step < 1) fail("the step must be positive, not {}", step);
  step = std::min(step, extent.highest() + 1);
  const auto bound = [&](const OptionalOperand& given, Size otherwise) {
    return given ? as_index(reshape(given->value, {}))
                 : full_of_size(context.graph(), {DType::Int64, {}}, otherwise);
  };
  const Value start = bound(given_start, 0);
  const Value end = bound(given_end, extent);
  const Value first = clamp(wrap_index(start, extent), 0, extent);
  const bool is_known = uniform_size(start) && uniform_size(end);
  if (!is_known && fixed && fixed->size() == x.rank()) return {dim, first, (*fixed)[dim], step};

  // A length that does not depend on the start keeps a moving window to one plan. Such a window must lie
  // within the tensor, as the exporter has asserted.
  auto length = known_distance(start, end);
  if (is_known || !length || *length > extent) {
    length = context.known_size(clamp(wrap_index(end, extent), 0, extent) - first);
  }
  return {dim, first, ceil_div(std::max<Size>(*length, 0), step), step};
}

SliceRange range_from(Value x, int64_t given_dim, const Operand& start, Size count) {
  const int dim = wrap_dim(given_dim, x.rank());
  const Value given = as_index(reshape(start.value, {}));
  const Size extent = x.size(dim);
  const Value first = wrap_index(given, extent);
  const Size known = uniform_size(first).value_or(0);
  if (count < 0 || known < 0 || known > extent - count) {
    fail("{} elements from index {} do not lie within dim {} of {}", count, uniform_size(given).value_or(0),
         dim, to_string(x.type()));
  }
  return {dim, first, count};
}

Value slice_tensor(Context& context, Value x, int64_t dim, OptionalOperand start, OptionalOperand end,
                   std::optional<int64_t> step) {
  return read_range(context, x,
                    python_slice(context, x, dim, start, end, step.value_or(1), context.fixed_shape()));
}

Value slice_scatter(Context& context, Value x, Value source, int64_t dim, OptionalOperand start,
                    OptionalOperand end, std::optional<int64_t> step) {
  return write_range(context, x, python_slice(context, x, dim, start, end, step.value_or(1), source.shape()),
                     source);
}

Value select_index(Context& context, Value x, int64_t dim, Operand index) {
  const SliceRange range = range_from(x, dim, index, 1);
  return squeeze(read_range(context, x, range), {range.dim});
}

Value select_scatter(Context& context, Value x, Value source, int64_t dim, Operand index) {
  const SliceRange range = range_from(x, dim, index, 1);
  return write_range(context, x, range, unsqueeze(source, range.dim));
}

Values split_with_sizes(Value x, const Sizes& sizes, int64_t given_dim) {
  const int dim = wrap_dim(given_dim, x.rank());
  Values pieces;
  Size start = 0;
  for (const Size size : sizes) {
    pieces.push_back(slice(x, dim, start, size));
    start += size;
  }
  if (start != x.size(dim)) fail("the sizes {} do not add up to {}", to_string(sizes), x.size(dim));
  return pieces;
}

void expect_piece_count(const Context& context, Size count) {
  if (count != context.result_count()) {
    fail("it gives {} results, but the program expects {}", count, context.result_count());
  }
}

Values split_evenly(Context& context, Value x, Size size, int64_t dim) {
  const Size extent = x.size(wrap_dim(dim, x.rank()));
  if (extent == 0) return {x};
  size = bounded("the size of a piece", std::min(size, extent), 1);
  expect_piece_count(context, ceil_div(extent, size));
  Sizes sizes(context.result_count() - 1, size);
  sizes.push_back(extent - size * sizes.size());
  return split_with_sizes(x, sizes, dim);
}

Values unbind(Context& context, Value x, int64_t given_dim) {
  const int dim = wrap_dim(given_dim, x.rank());
  expect_piece_count(context, x.size(dim));
  Values pieces;
  for (int64_t i = 0; i < x.size(dim); ++i) pieces.push_back(squeeze(slice(x, dim, i, 1), {dim}));
  return pieces;
}

Value concatenate(Context& context, const Values& given, int64_t dim) {
  if (given.empty()) fail("there is nothing to concatenate");
  Values pieces;
  for (const Value piece : given) {
    // An empty vector goes with tensors of any shape.
    if (piece.shape() != Sizes{0}) pieces.push_back(cast(piece, context.result_dtype()));
  }
  return pieces.empty() ? given.front() : concat(pieces, wrap_dim(dim, pieces.front().rank()));
}

Value stack(Context& context, Values pieces, int64_t dim) {
  for (Value& piece : pieces) piece = unsqueeze(piece, wrap_dim(dim, piece.rank() + 1));
  return concatenate(context, pieces, dim);
}

Value roll_dim(Value x, int dim, Size shift) {
  const Size extent = x.size(dim);
  if (extent == 0) return x;
  // A shift of less than one turn needs no remainder, which a plan for many extents would have to keep.
  if (shift < -extent || shift >= extent) shift = shift % extent;
  const Size moved = shift < 0 ? shift + extent : shift;
  return concat(std::array{slice(x, dim, extent - moved, moved), slice(x, dim, 0, extent - moved)}, dim);
}

Value roll(Value x, const Sizes& shifts, const Shape& dims) {
  if (dims.empty() && shifts.size() == 1) return reshape(roll_dim(flattened(x), 0, shifts[0]), x.shape());
  if (dims.size() != shifts.size()) fail("there are {} shifts for {} dims", shifts.size(), dims.size());
  for (std::size_t i = 0; i < dims.size(); ++i)
    x = roll_dim(at_least_1d(x), wrap_dim(dims[i], x.rank()), shifts[i]);
  return x;
}

}  // namespace

void add_slicing_operators(Table& table) {
  table.add("slice slice_copy", slice_tensor);
  table.add("select select_copy", select_index);
  table.add("narrow narrow_copy", [](Context& context, Value x, int64_t dim, Operand start, Size length) {
    return read_range(context, x, range_from(x, dim, start, length));
  });
  table.add("slice_scatter", slice_scatter);
  table.add("select_scatter", select_scatter);
  table.add("split split_copy", split_evenly);
  table.add("split_with_sizes split_with_sizes_copy split.sizes", split_with_sizes);
  table.add("unbind unbind_copy", unbind);
  table.add("cat", concatenate);
  table.add("stack", stack);
  table.add("roll", roll);
}

}  // namespace ingot::ops
