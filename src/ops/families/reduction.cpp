#include <algorithm>
#include <cmath>

#include "ops/table.h"

namespace ingot::ops {
namespace {

using ListedDims = std::optional<Shape>;
using KeepDims = std::optional<bool>;

Value drop_unless_kept(Value reduced, const Dims& dims, KeepDims keep) {
  return keep.value_or(false) ? reduced : squeeze(reduced, dims);
}

/// On bool, a sum is "any" and a product "all".
ReduceOp reduction_for(ReduceOp op, DType dtype) {
  if (dtype != DType::Bool || op == ReduceOp::Min || op == ReduceOp::Max) return op;
  return op == ReduceOp::Sum ? ReduceOp::Max : ReduceOp::Min;
}

template <ReduceOp op>
Value total_over(Context& context, Value x, const ListedDims& listed, KeepDims keep,
                 Unused /*result dtype*/) {
  const Dims dims = dims_or_all(listed, x.rank());
  x = cast(x, context.result_dtype());
  return drop_unless_kept(reduce(reduction_for(op, x.dtype()), x, dims), dims, keep);
}

template <ReduceOp op>
Value total_of_all(Context& context, Value x, Unused /*result dtype*/) {
  return total_over<op>(context, x, {}, false, {});
}

Value mean_of_dims(Context& context, Value x, const ListedDims& listed, KeepDims keep,
                   Unused /*result dtype*/) {
  const Dims dims = dims_or_all(listed, x.rank());
  return drop_unless_kept(mean_over(context.wide_float(x), dims), dims, keep);
}

Value extreme_keeping_dims(ReduceOp op, Value x, const Dims& dims) {
  if (extent_of(x, dims) == 0) fail("{} has no extreme along an empty dim", to_string(x.type()));
  return reduce(op, x, dims);
}

template <ReduceOp op>
Value extreme_over(Value x, const ListedDims& listed, KeepDims keep) {
  const Dims dims = dims_or_all(listed, x.rank());
  return drop_unless_kept(extreme_keeping_dims(op, x, dims), dims, keep);
}

/// The first extreme along a dim, and its position.
template <ReduceOp op>
Values extreme_with_position(Value x, int64_t given_dim, KeepDims keep) {
  x = at_least_1d(x);
  const int dim = wrap_dim(given_dim, x.rank());
  const Value extreme = extreme_keeping_dims(op, x, {dim});
  const Value is_extreme = is_float(x.dtype()) ? equal(x, extreme) | is_nan(x) : equal(x, extreme);
  const Value position =
      reduce(ReduceOp::Min, where(is_extreme, iota(*x.graph, x.shape(), dim), x.size(dim)), {dim});
  return {drop_unless_kept(extreme, {dim}, keep), drop_unless_kept(position, {dim}, keep)};
}

template <ReduceOp op>
Value position_of_extreme(Value x, std::optional<int64_t> dim, KeepDims keep) {
  if (dim) return extreme_with_position<op>(x, *dim, keep)[1];
  return reshape(extreme_with_position<op>(flattened(x), 0, false)[1],
                 Shape(keep.value_or(false) ? x.rank() : 0, 1));
}

/// Unlike in other reductions, an empty list means no dims.
template <ReduceOp op>
Value truth_over(Value x, const ListedDims& listed, KeepDims keep) {
  const Dims dims = listed ? wrap_dims(*listed, x.rank()) : dim_range(0, x.rank());
  return drop_unless_kept(reduce(op, as_bool(x), dims), dims, keep);
}

/// The variance or its root, then the mean. The correction is a number, or a bool that means 1 or 0.
template <bool root>
Values spread_and_mean(Context& context, Value x, const ListedDims& listed, std::optional<double> correction,
                       KeepDims keep) {
  const Dims dims = dims_or_all(listed, x.rank());
  x = context.wide_float(x);
  const Value mean = mean_over(x, dims);
  const Value freedom = maximum(full_like(mean, extent_of(x, dims)) - correction.value_or(1), 0);
  const Value variance = reduce(ReduceOp::Sum, (x - mean) * (x - mean), dims) / freedom;
  return {drop_unless_kept(root ? sqrt(variance) : variance, dims, keep), drop_unless_kept(mean, dims, keep)};
}

template <bool root>
Values spread_and_mean_of_all(Context& context, Value x, std::optional<double> correction) {
  return spread_and_mean<root>(context, x, {}, correction, false);
}

Value log_sum_exp(Context& context, Value x, const ListedDims& listed, KeepDims keep) {
  const Dims dims = dims_or_all(listed, x.rank());
  x = context.wide_float(x);
  const Value greatest = reduce(ReduceOp::Max, x, dims);
  const Value shift = where(is_infinite(greatest), 0, greatest);
  return drop_unless_kept(log(reduce(ReduceOp::Sum, exp(x - shift), dims)) + shift, dims, keep);
}

Value vector_norm(Context& context, Value x, double order, const ListedDims& listed, KeepDims keep,
                  Unused /*result dtype*/) {
  const Dims dims = dims_or_all(listed, x.rank());
  return drop_unless_kept(norm_over(context.wide_float(x), dims, order), dims, keep);
}

template <ReduceOp op>
Value running_total(Context& context, Value x, int64_t dim, Unused /*result dtype*/) {
  x = at_least_1d(cast(x, context.result_dtype()));
  return scan(reduction_for(op, x.dtype()), x, wrap_dim(dim, x.rank()));
}

/// The extreme so far, and the last position at which it was met.
template <ReduceOp op>
Values running_extreme(Value x, int64_t given_dim) {
  x = at_least_1d(x);
  const int dim = wrap_dim(given_dim, x.rank());
  const Value extreme = scan(op, x, dim);
  return {extreme,
          scan(ReduceOp::Max, where(equal(x, extreme) | is_nan(x), iota(*x.graph, x.shape(), dim), 0), dim)};
}

}  // namespace

void add_reduction_operators(Table& table) {
  table.add("sum", total_of_all<ReduceOp::Sum>);
  table.add("sum.dim_IntList sum.IntList_out", total_over<ReduceOp::Sum>);
  table.add("prod", total_of_all<ReduceOp::Product>);
  table.add("prod.dim_int prod.int_out", total_over<ReduceOp::Product>);
  table.add("mean", [](Context& context, Value x, Unused /*result dtype*/) {
    return mean_of_dims(context, x, {}, false, {});
  });
  table.add("mean.dim mean.out", mean_of_dims);
  table.add("any", truth_over<ReduceOp::Max>);
  table.add("all", truth_over<ReduceOp::Min>);

  table.add("amax max", extreme_over<ReduceOp::Max>);
  table.add("amin min", extreme_over<ReduceOp::Min>);
  table.add("max.dim max.dim_max", extreme_with_position<ReduceOp::Max>);
  table.add("min.dim min.dim_min", extreme_with_position<ReduceOp::Min>);
  table.add("argmax", position_of_extreme<ReduceOp::Max>);
  table.add("argmin", position_of_extreme<ReduceOp::Min>);

  table.add("var var_mean", spread_and_mean_of_all<false>);
  table.add("std std_mean", spread_and_mean_of_all<true>);
  table.add(
      "var.dim var.out var.correction var.correction_out var_mean.dim var_mean.correction "
      "var_mean.correction_out",
      spread_and_mean<false>);
  table.add(
      "std.dim std.out std.correction std.correction_out std_mean.dim std_mean.correction "
      "std_mean.correction_out",
      spread_and_mean<true>);
  table.add("logsumexp", log_sum_exp);
  table.add("linalg_vector_norm", vector_norm);

  table.add("cumsum", running_total<ReduceOp::Sum>);
  table.add("cumprod", running_total<ReduceOp::Product>);
  table.add("cummax", running_extreme<ReduceOp::Max>);
  table.add("cummin", running_extreme<ReduceOp::Min>);
}

}  // namespace ingot::ops
