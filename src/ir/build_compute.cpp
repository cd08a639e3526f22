#include <algorithm>

#include "core/fail.h"
#include "ir/build.h"
#include "ir/build_support.h"

namespace ingot::ir {
namespace {

void check_reducible(ReduceOp op, DType dtype) {
  if (!is_computable(dtype) || (dtype == DType::Bool && (op == ReduceOp::Sum || op == ReduceOp::Product))) {
    fail("{} is not defined for {}", name_of(op), name_of(dtype));
  }
}

/// Expands the indices into `data` to `shape`, and appends them to `operands`.
void append_indices(Value data, const std::vector<Value>& indices, const Sizes& shape,
                    std::vector<Value>& operands) {
  if (indices.size() != data.rank()) fail("{} needs {} indices", to_string(data.type()), data.rank());
  if (data.element_count() == 0 && element_count(shape) > 0) {
    fail("an index is out of range: {} has no elements", to_string(data.type()));
  }
  for (const Value index : indices) {
    if (index.dtype() != DType::Int64) fail("an index must be int64, not {}", name_of(index.dtype()));
    operands.push_back(expand(index, shape));
  }
}

DType product_result_dtype(Value left, Value right, std::optional<DType> result) {
  const DType dtype = left.dtype();
  if (right.dtype() != dtype || !accepts(ElementOp::Mul, dtype)) {
    fail("{} cannot be multiplied by {}", to_string(left.type()), to_string(right.type()));
  }
  if (result && *result != dtype && !(is_half(dtype) && *result == DType::Float32)) {
    fail("a product of {} cannot give {}", name_of(dtype), name_of(*result));
  }
  return result.value_or(dtype);
}

Sizes batch_of(Value matrices) {
  if (matrices.rank() < 2) fail("{} is not a matrix", to_string(matrices.type()));
  Sizes shape = matrices.shape();
  shape.resize(shape.size() - 2);
  return shape;
}

Sizes matrix_shape(Sizes batch, Size rows, Size columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

}  // namespace

Value reduce(ReduceOp op, Value x, std::vector<int> dims) {
  check_reducible(op, x.dtype());
  std::sort(dims.begin(), dims.end());
  dims.erase(std::unique(dims.begin(), dims.end()), dims.end());
  ValueType type = x.type();
  for (const int dim : dims) {
    detail::check_dim(x, dim);
    type.shape[dim] = 1;
  }
  if (is_same_type(type, x.node().type)) return x;
  if (x.element_count() == 0) return full(*x.graph, type, identity_of(op, type.dtype));
  const auto value = uniform_value(x);
  if (value && (op == ReduceOp::Min || op == ReduceOp::Max || *value == identity_of(op, type.dtype))) {
    return full(*x.graph, type, *value);
  }
  return detail::add_node(op::Reduce{op, std::move(dims)}, {x}, std::move(type));
}

Value scan(ReduceOp op, Value x, int dim) {
  check_reducible(op, x.dtype());
  detail::check_dim(x, dim);
  return is_same(x.size(dim), 1) ? x : detail::add_node(op::Scan{op, dim}, {x}, x.type());
}

Value argsort(Value x, int dim, bool descending) {
  check_reducible(ReduceOp::Max, x.dtype());
  detail::check_dim(x, dim);
  if (is_same(x.size(dim), 1) || uniform_value(x)) return iota(*x.graph, x.shape(), dim);
  return detail::add_node(op::ArgSort{dim, descending}, {x}, {DType::Int64, x.shape()});
}

Value gather(Value data, std::vector<Value> indices) {
  const Sizes shape = detail::common_shape(indices);
  std::vector<Value> operands{data};
  append_indices(data, indices, shape, operands);
  if (indices.empty()) return data;
  return detail::add_node(op::Gather{}, operands, {data.dtype(), shape});
}

Value scatter(Value base, Value updates, std::vector<Value> indices, std::optional<ReduceOp> combine,
              bool is_sorted) {
  if (updates.dtype() != base.dtype()) {
    fail("{} cannot be scattered into {}", to_string(updates.type()), to_string(base.type()));
  }
  if (combine) check_reducible(*combine, base.dtype());
  const Sizes shape = broadcast_shapes(detail::common_shape(indices), updates.shape());
  std::vector<Value> operands{base, expand(updates, shape)};
  append_indices(base, indices, shape, operands);
  if (element_count(shape) == 0) return base;
  return detail::add_node(op::Scatter{combine, is_sorted}, operands, base.type());
}

Value matmul_transposed(Value left, Value right, std::optional<DType> result, op::MatMul options) {
  const DType dtype = product_result_dtype(left, right, result);
  const Sizes batch = broadcast_shapes(batch_of(left), batch_of(right));
  const Size depth = left.size(-1);
  if (right.size(-1) != depth) {
    fail("a matrix with {} columns cannot be multiplied by one with {} rows", depth, right.size(-1));
  }
  ValueType type{dtype, matrix_shape(batch, left.size(-2), right.size(-2))};
  if (depth == 0) return full(*left.graph, std::move(type), 0);
  left = expand(left, matrix_shape(batch, left.size(-2), depth));
  right = expand(right, matrix_shape(batch, right.size(-2), depth));
  return detail::add_node(options, {left, right}, std::move(type));
}

Value conv(Value x, Value weight, op::Conv geometry, std::optional<DType> result) {
  const DType dtype = product_result_dtype(x, weight, result);
  const int spatial = x.rank() - 2;
  if (spatial < 1 || weight.rank() != x.rank() || geometry.groups < 1 || x.size(1) % geometry.groups != 0 ||
      weight.size(0) % geometry.groups != 0 || x.size(1) / geometry.groups != weight.size(1)) {
    fail("{} cannot be convolved with {} in {} groups", to_string(x.type()), to_string(weight.type()),
         geometry.groups);
  }
  if (geometry.stride.size() != spatial || geometry.padding.size() != spatial ||
      geometry.dilation.size() != spatial) {
    fail("convolving {} takes {} strides, paddings and dilations", to_string(x.type()), spatial);
  }
  ValueType type{dtype, {x.size(0), weight.size(0)}};
  for (int axis = 0; axis < spatial; ++axis) {
    detail::check_size("padding", geometry.padding[axis], 0);
    type.shape.push_back(detail::window_count(x.size(axis + 2) + 2 * geometry.padding[axis],
                                              weight.size(axis + 2), geometry.stride[axis],
                                              geometry.dilation[axis]));
  }
  if (x.element_count() == 0) return full(*x.graph, std::move(type), 0);
  return detail::add_node(std::move(geometry), {x, weight}, std::move(type));
}

Value attention(Value query, Value key, Value value, Value keep, Value bias, op::Attention options,
                std::span<const Value> key_spans) {
  const Sizes batch = batch_of(query);
  const DType dtype = query.dtype();
  if (batch_of(key) != batch || batch_of(value) != batch || key.size(-1) != query.size(-1) ||
      key.size(-2) != value.size(-2) || !is_float(dtype) || key.dtype() != dtype || value.dtype() != dtype) {
    fail("query {}, key {} and value {} do not fit together", to_string(query.type()), to_string(key.type()),
         to_string(value.type()));
  }
  if (keep.dtype() != DType::Bool || bias.dtype() != DType::Float32) {
    fail("attention takes a bool mask and a float32 bias");
  }
  key = expand(key, matrix_shape(batch, key.size(-2), query.size(-1)));
  value = expand(value, matrix_shape(batch, key.size(-2), value.size(-1)));
  Graph& graph = *query.graph;
  const Sizes scores = matrix_shape(batch, query.size(-2), key.size(-2));
  keep = expand(keep, scores);
  bias = expand(bias, scores);
  ValueType type{dtype, matrix_shape(batch, query.size(-2), value.size(-1))};
  if (key.size(-2) == 0) return full(graph, std::move(type), 0);
  if (query.size(-1) == 0) {
    query = full(graph, {dtype, matrix_shape(batch, query.size(-2), 1)}, 0);
    key = full(graph, {dtype, matrix_shape(batch, key.size(-2), 1)}, 0);
  }
  std::vector<Value> operands{query, key, value, keep, bias};
  for (const Value span : key_spans) operands.push_back(expand(span, matrix_shape(batch, query.size(-2), 1)));
  return detail::add_node(options, operands, std::move(type));
}

Value softmax(Value x, int dim) {
  const Value wide = is_half(x.dtype()) ? cast(x, DType::Float32) : x;
  const Value exponentials = apply(ElementOp::Exp, {wide - reduce(ReduceOp::Max, wide, {dim})});
  return cast(exponentials / reduce(ReduceOp::Sum, exponentials, {dim}), x.dtype());
}

}  // namespace ingot::ir
