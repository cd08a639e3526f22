#include <array>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

/// The first `count` elements in sorted order, and their positions.
Values first_sorted(Context& context, Value x, Size count, int64_t given_dim, bool descending,
                    Unused /*sorted*/) {
  x = at_least_1d(x);
  const int dim = wrap_dim(given_dim, x.rank());
  if (count < 0 || count > x.size(dim)) fail("cannot take {} of {} elements", count, x.size(dim));
  const Value order = slice(argsort(x, dim, descending), dim, 0, count);
  return {context.gather(x, indices_along(dim, order)), order};
}

Values sort_along(Context& context, Value x, int64_t dim, bool descending) {
  return first_sorted(context, x, at_least_1d(x).size(wrap_dim(dim, x.rank())), dim, descending, {});
}

/// The lower of the middle elements, or else the first NaN, and its position.
Values median_along(Context& context, Value x, int64_t given_dim, bool keep_dim) {
  x = at_least_1d(x);
  const int dim = wrap_dim(given_dim, x.rank());
  if (x.size(dim) == 0) fail("{} has no median along an empty dim", to_string(x.type()));
  const Value order = argsort(x, dim, false);
  const Value first_nan =
      reduce(ReduceOp::Min, where(is_nan(x), iota(context.graph(), x.shape(), dim), x.size(dim)), {dim});
  const Value position =
      where(first_nan < x.size(dim), first_nan, slice(order, dim, (x.size(dim) - 1) / 2, 1));
  const Value median = context.gather(x, indices_along(dim, position));
  const Dims dropped = keep_dim ? Dims{} : Dims{dim};
  return {squeeze(median, dropped), squeeze(position, dropped)};
}

Value median_of_all(Context& context, Value x) {
  if (x.element_count() == 0 && is_float(x.dtype())) return full(context.graph(), {x.dtype(), {}}, kNaN);
  return median_along(context, flattened(x), 0, false)[0];
}

Value bucketize(Context& context, Operand values, Value sorted, Unused /*out_int32*/, bool right) {
  const DType dtype = promote(std::array{values, Operand{sorted}});
  return insertion_points(context, cast(sorted, dtype), values.to(dtype), right);
}

Value search_sorted(Context& context, Value sorted, Operand values, Unused /*out_int32*/, bool right,
                    std::optional<std::string_view> side, OptionalValue sorter) {
  if (sorter) sorted = context.gather(sorted, indices_along(sorted.rank() - 1, as_index(*sorter)));
  return bucketize(context, values, sorted, {}, right || side == "right");
}

/// Without a range, it is that of the elements.
Value histogram(Context& context, Value x, int64_t bins, double given_low, double given_high) {
  bounded("the number of bins", bins, 1);
  if (!(given_low <= given_high)) fail("[{}, {}] is no range", given_low, given_high);
  x = cast(flattened(x), x.dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
  const bool is_given = given_low != given_high || x.element_count() == 0;
  Value low = is_given ? full(context.graph(), {x.dtype(), {1}}, given_low) : reduce(ReduceOp::Min, x, {0});
  Value high = is_given ? full_like(low, given_high) : reduce(ReduceOp::Max, x, {0});
  const Value margin = cast(equal(low, high), x.dtype());
  low = low - margin;
  high = high + margin;
  const Value counts = (x >= low) & (x <= high);
  const Value bin = minimum(cast(where(counts, (x - low) * bins / (high - low), 0), DType::Int64), bins - 1);
  // Few enough are counted soonest by each bin for itself.
  constexpr int64_t kMostComparisons = 1 << 20;
  if (x.element_count().typical() <= kMostComparisons / bins) {
    const Value belongs = equal(where(counts, bin, -1), counter(context.graph(), bins, 0, 2));
    return squeeze(reduce(ReduceOp::Sum, cast(belongs, DType::Int32), {1}), {1});
  }
  return context.scatter(full(context.graph(), {DType::Int32, {bins}}, 0), counts, {bin}, ReduceOp::Sum);
}

/// Each index of `repeats`, as often as it says.
Value repeated_indices(Context& context, Value repeats, std::optional<Size> total) {
  expect_rank("the repeats", repeats, 1, 1);
  repeats = as_index(repeats);
  if (const auto fixed = context.fixed_shape(); fixed && !total) total = element_count(*fixed);
  if (!total) total = context.known_size(reduce(ReduceOp::Sum, repeats, {0}));
  return insertion_points(context, scan(ReduceOp::Sum, repeats, 0), counter(context.graph(), *total), true);
}

Value repeat_interleave(Value x, Size repeats, std::optional<int64_t> dim, Unused /*output_size*/) {
  x = dim ? at_least_1d(x) : flattened(x);
  return repeat_each(x, wrap_dim(dim.value_or(0), x.rank()), repeats);
}

}  // namespace

void add_sorting_operators(Table& table) {
  table.add("sort", sort_along);
  table.add("sort.stable sort.values_stable",
            [](Context& context, Value x, Unused /*stable*/, int64_t dim, bool descending) {
              return sort_along(context, x, dim, descending);
            });
  table.add("topk", first_sorted);
  table.add("median", median_of_all);
  table.add("median.dim median.dim_values", median_along);
  table.add("histc", histogram);
  table.add("bucketize", bucketize);
  table.add("searchsorted", search_sorted);
  table.add("repeat_interleave.Tensor repeat_interleave.Tensor_out", repeated_indices);
  table.add("repeat_interleave.self_int", repeat_interleave);
}

}  // namespace ingot::ops
