#include <algorithm>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

using IndexList = std::vector<OptionalValue>;

/// For each true element of a vector, how many come before it.
Value rank_among_true(Value flags) { return scan(ReduceOp::Sum, cast(flags, DType::Int64), 0) - 1; }

/// The row-major positions of the true elements. Their number decides a shape.
Value true_positions(Context& context, Value mask) {
  const Value flags = flattened(as_bool(mask));
  const Size count = context.known_size(reduce(ReduceOp::Sum, cast(flags, DType::Int64), {0}));
  // The false elements all go to one spare place at the end.
  const Value places = full(context.graph(), {DType::Int64, {count + 1}}, 0);
  const Value positions = counter(context.graph(), flags.size(0));
  return slice(context.scatter(places, positions, {where(flags, rank_among_true(flags), count)}), 0, 0,
               count);
}

/// One vector for each dim of the mask.
Values true_coordinates(Context& context, Value mask) {
  const Value positions = true_positions(context, mask);
  const Sizes strides = row_major_strides(mask.shape());
  Values coordinates;
  for (int dim = 0; dim < mask.rank(); ++dim)
    coordinates.push_back(positions / strides[dim] % mask.size(dim));
  return coordinates;
}

Value nonzero(Context& context, Value x) {
  if (x.rank() == 0) return full(context.graph(), {DType::Int64, {true_positions(context, x).size(0), 0}}, 0);
  Values columns = true_coordinates(context, x);
  for (Value& column : columns) column = unsqueeze(column, 1);
  return concat(columns, 1);
}

bool is_mask(Value index) { return index.dtype() == DType::Bool || index.dtype() == DType::UInt8; }

void check_mask_fits(Value x, Value mask, int first_dim) {
  if (first_dim + mask.rank() > x.rank() || extents(x, first_dim, first_dim + mask.rank()) != mask.shape()) {
    fail("the mask {} does not fit {} at dim {}", to_string(mask.shape()), to_string(x.type()), first_dim);
  }
}

/// One entry for each dim of `x`, with masks turned into the coordinates that they select.
IndexList index_per_dim(Context& context, Value x, const IndexList& given) {
  IndexList indices;
  for (const OptionalValue& index : given) {
    const int dim = static_cast<int>(indices.size());
    if (dim >= x.rank()) fail("there are too many indices for {}", to_string(x.type()));
    if (!index) {
      indices.emplace_back();
    } else if (is_mask(*index)) {
      if (index->rank() == 0) fail_unsupported("a mask must have at least one dim");
      check_mask_fits(x, *index, dim);
      for (const Value coordinate : true_coordinates(context, *index)) indices.emplace_back(coordinate);
    } else {
      indices.emplace_back(wrap_index(as_index(*index), x.size(dim)));
    }
  }
  indices.resize(x.rank());
  return indices;
}

/// NumPy's advanced indexing. The dims of the broadcast index tensors replace the indexed dims if those are
/// adjacent, and otherwise come first.
Values advanced_indices(Context& context, Value x, const IndexList& given) {
  const IndexList per_dim = index_per_dim(context, x, given);
  Dims indexed;
  Sizes block;
  Sizes shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (per_dim[dim]) {
      indexed.push_back(dim);
      block = ir::broadcast_shapes(block, per_dim[dim]->shape());
    } else {
      shape.push_back(x.size(dim));
    }
  }
  const bool adjacent = !indexed.empty() && indexed.back() - indexed.front() + 1 == indexed.size();
  const int block_start = adjacent ? indexed.front() : 0;
  const Sizes trailing(shape.size() - block_start, 1);
  shape.insert(shape.begin() + block_start, block.begin(), block.end());

  Values indices;
  int passed = 0;
  for (const OptionalValue& index : per_dim) {
    if (index) {
      indices.push_back(expand(reshape(*index, joined(index->shape(), trailing)), shape));
    } else {
      indices.push_back(iota(context.graph(), shape,
                             passed < block_start ? passed : passed + static_cast<int>(block.size())));
      ++passed;
    }
  }
  return indices;
}

Value index_put(Context& context, Value x, const IndexList& given, Value values,
                std::optional<bool> accumulate) {
  const auto combine = accumulate.value_or(false) ? std::optional(ReduceOp::Sum) : std::nullopt;
  const auto is_given = [](const OptionalValue& index) { return index.has_value(); };
  const auto first = std::find_if(given.begin(), given.end(), is_given);
  if (values.element_count() == 1 && std::count_if(first, given.end(), is_given) == 1 && is_mask(**first)) {
    // One value under one mask does not need to know how many elements the mask selects.
    const Value mask = as_bool(**first);
    const int dim = static_cast<int>(first - given.begin());
    check_mask_fits(x, mask, dim);
    const Value value = cast(reshape(values, {}), x.dtype());
    return where(reshape(mask, joined(mask.shape(), Sizes(x.rank() - dim - mask.rank(), 1))),
                 combine ? binary(combiner_of(*combine, x.dtype()), x, value) : value, x);
  }
  x = at_least_1d(x);
  const Values indices = advanced_indices(context, x, given);
  while (values.rank() > indices.front().rank() && values.size(0) == 1) values = squeeze(values, {0});
  return context.scatter(x, expand(values, indices.front().shape()), indices, combine);
}

/// The indices of index_select and its relatives, which name whole slices.
Values slice_indices(Value x, int64_t dim, Value index) {
  expect_rank("the index", index, 0, 1);
  return indices_replacing(x, wrap_dim(dim, x.rank()), as_index(at_least_1d(index)));
}

Value put_slices(Context& context, Value x, int64_t dim, Value index, Value source,
                 std::optional<ReduceOp> combine) {
  x = at_least_1d(x);
  const Values indices = slice_indices(x, dim, index);
  return context.scatter(x, expand(source, indices.front().shape()), indices, combine);
}

Value index_add(Context& context, Value x, int64_t dim, Value index, Value source, Operand alpha) {
  const Value factor = alpha.to(source.dtype());
  source = source.dtype() == DType::Bool ? source & factor : scaled(source, factor);
  return put_slices(context, x, dim, index, source, ReduceOp::Sum);
}

Value index_fill(Context& context, Value x, int64_t dim, Value index, Operand value) {
  index = wrap_index(as_index(index), at_least_1d(x).size(wrap_dim(dim, x.rank())));
  return put_slices(context, x, dim, index, value.to(x.dtype()), {});
}

/// The indices of gather and scatter, which name single elements.
Values element_indices(Value x, int64_t given_dim, Value index) {
  const int dim = wrap_dim(given_dim, x.rank());
  index = as_index(at_least_1d(index));
  expect_rank("the index", index, x.rank(), x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    if (other != dim && index.size(other) > x.size(other)) {
      fail("the index {} is larger than {} in dim {}", to_string(index.shape()), to_string(x.type()), other);
    }
  }
  return indices_along(dim, index);
}

Value gather_elements(Context& context, Value x, int64_t dim, Value index, Unused /*sparse_grad*/) {
  if (index.element_count() == 0) return full(context.graph(), {x.dtype(), index.shape()}, 0);
  return context.gather(at_least_1d(x), element_indices(at_least_1d(x), dim, index));
}

/// `source` is one value, or at least as large as the index.
Value put_elements(Context& context, Value x, int64_t dim, Value index, Value source,
                   std::optional<ReduceOp> combine) {
  if (index.element_count() == 0) return x;
  x = at_least_1d(x);
  const Values indices = element_indices(x, dim, index);
  const Sizes shape = indices.front().shape();
  if (source.rank() > 0) expect_rank("the source", source, x.rank(), x.rank());
  for (int other = 0; other < source.rank(); ++other) source = slice(source, other, 0, shape[other]);
  return context.scatter(x, source, indices, combine);
}

ReduceOp reduction_named(std::string_view name) {
  if (name == "sum" || name == "add" || name == "mean") return ReduceOp::Sum;
  if (name == "prod" || name == "multiply") return ReduceOp::Product;
  if (name == "amax") return ReduceOp::Max;
  if (name == "amin") return ReduceOp::Min;
  fail("'{}' is not a reduction", name);
}

Value scatter_elements(Context& context, Value x, int64_t dim, Value index, Operand source,
                       std::optional<std::string_view> reduction) {
  const auto combine = reduction ? std::optional(reduction_named(*reduction)) : std::nullopt;
  return put_elements(context, x, dim, index, source.to(x.dtype()), combine);
}

template <auto put>
Value put_and_reduce(Context& context, Value x, int64_t dim, Value index, Value source,
                     std::string_view reduction, bool include_self) {
  const ReduceOp op = reduction_named(reduction);
  x = widened(x);
  const auto number = [&](Scalar value) { return full(context.graph(), {x.dtype(), {}}, value); };
  if (!include_self) x = put(context, x, dim, index, number(identity_of(op, x.dtype())), {});
  const Value total = put(context, x, dim, index, source, op);
  if (reduction != "mean") return total;
  const Value count = maximum(put(context, full_like(x, include_self), dim, index, number(1), op), 1);
  return is_float(x.dtype()) ? total / count : floor_divide(total, count);
}

Value masked_select(Context& context, Value x, Value mask) {
  const Sizes shape = ir::broadcast_shapes(x.shape(), mask.shape());
  return context.gather(flattened(expand(x, shape)), {true_positions(context, expand(mask, shape))});
}

Value masked_scatter(Context& context, Value x, Value mask, Value source) {
  const Sizes shape = ir::broadcast_shapes(x.shape(), mask.shape());
  const Value flags = flattened(expand(as_bool(mask), shape));
  if (source.element_count() == 0) {
    if (true_positions(context, flags).size(0) > 0) fail("the source has no elements");
    return expand(x, shape);
  }
  const Value taken = context.gather(flattened(source), {where(flags, rank_among_true(flags), 0)});
  return where(as_bool(mask), cast(reshape(taken, shape), x.dtype()), x);
}

}  // namespace

void add_indexing_operators(Table& table) {
  table.add("index _unsafe_index", [](Context& context, Value x, const IndexList& indices) {
    return context.gather(x, advanced_indices(context, x, indices));
  });
  table.add("index_put _unsafe_index_put", index_put);
  table.add("take", [](Context& context, Value x, Value index) {
    return context.gather(flattened(x), {wrap_index(as_index(index), x.element_count())});
  });

  table.add("index_select", [](Context& context, Value x, int64_t dim, Value index) {
    return context.gather(at_least_1d(x), slice_indices(at_least_1d(x), dim, index));
  });
  table.add("index_copy", [](Context& context, Value x, int64_t dim, Value index, Value source) {
    return put_slices(context, x, dim, index, source, {});
  });
  table.add("index_add", index_add);
  table.add("index_fill", index_fill);
  table.add("index_reduce", put_and_reduce<put_slices>);

  table.add("gather", gather_elements);
  table.add("scatter", scatter_elements);
  table.add("scatter_add", [](Context& context, Value x, int64_t dim, Value index, Value source) {
    return put_elements(context, x, dim, index, source, ReduceOp::Sum);
  });
  table.add("scatter_reduce", put_and_reduce<put_elements>);

  table.add("nonzero", nonzero);
  table.add("masked_select", masked_select);
  table.add("masked_scatter", masked_scatter);
}

}  // namespace ingot::ops
