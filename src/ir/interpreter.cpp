#include "ir/interpreter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/fail.h"
#include "ir/interpreter_support.h"

namespace ingot::ir {
namespace {

using detail::for_each_element;

/// Floats accumulate in double and are rounded once.
Scalar accumulate_scalar(ReduceOp op, DType dtype, Scalar total, Scalar value) {
  const std::array operands{total, value};
  return evaluate(combiner_of(op, dtype), is_float(dtype) ? DType::Float64 : dtype, operands);
}

bool sorts_before(Scalar a, Scalar b) {
  if (!a.is_float()) return a.to_int() < b.to_int();
  return !std::isnan(a.to_double()) && (std::isnan(b.to_double()) || a.to_double() < b.to_double());
}

/// The row-major position of `coordinates` under `strides`.
int64_t position_at(const Shape& coordinates, const Shape& strides) {
  return std::inner_product(coordinates.begin(), coordinates.end(), strides.begin(), int64_t{0});
}

/// Computes one node into `result`, which starts as zeros.
struct NodeRunner {
  const Graph& graph;
  const Node& node;
  detail::Operands operands;
  std::span<const Array> inputs;
  std::span<const Array> states;
  Array& result;
  const Shape& shape = result.type.shape;
  const int64_t count = result.type.element_count();
  const std::size_t element_size = size_of(node.type.dtype);

  void copy_element(const Array& source, int64_t from, int64_t to) const {
    std::memcpy(&result.bytes[to * element_size], &source.bytes[from * element_size], element_size);
  }
  void copy_strided(int64_t offset, const Shape& strides) const {
    for_each_element(shape, [&](int64_t position, const Shape& at) {
      copy_element(*operands[0], offset + position_at(at, strides), position);
    });
  }
  void paste(const Array& piece, int64_t offset) const {
    const Shape strides = row_major_strides(shape);
    for_each_element(piece.type.shape, [&](int64_t position, const Shape& at) {
      copy_element(piece, position, offset + position_at(at, strides));
    });
  }
  void fill(Scalar value) const {
    for (int64_t position = 0; position < count; ++position) result.set(position, value);
  }
  void store_all(const std::vector<Scalar>& values) const {
    for (int64_t position = 0; position < count; ++position) result.set(position, values[position]);
  }
  Shape operand_strides() const { return row_major_strides(operands[0]->type.shape); }

  /// Calls `visit(first, stride)` for each line of elements along `dim`.
  template <class Visit>
  void for_each_line(int dim, Visit visit) const {
    const Shape strides = row_major_strides(shape);
    Shape starts = shape;
    starts[dim] = 1;
    for_each_element(
        starts, [&](int64_t /*line*/, const Shape& at) { visit(position_at(at, strides), strides[dim]); });
  }

  /// The element of operand 0 that the index operands, the last ones, name at `position`.
  int64_t indexed_position(int64_t position) const {
    const Shape& extents = operands[0]->type.shape;
    int64_t target = 0;
    for (std::size_t dim = 0; dim < extents.size(); ++dim) {
      const int64_t index = operands[operands.size() - extents.size() + dim]->get(position).to_int();
      if (index < 0 || index >= extents[dim]) {
        const bool named = node.origin >= 0 && node.origin < graph.origins.size();
        fail("{}index {} is out of range for a dim of size {}",
             named ? graph.origins[node.origin] + ": " : "", index, extents[dim]);
      }
      target = target * extents[dim] + index;
    }
    return target;
  }

  void operator()(const op::Input& input) const { result.bytes = inputs[input.index].bytes; }
  void operator()(const op::State& state) const { result.bytes = states[state.index].bytes; }
  void operator()(const op::Constant& constant) const {
    const Weight& weight = *constant.weight;
    if (weight.recipe) {
      result.bytes = std::move(interpret(*weight.recipe, {}).front().bytes);
    } else {
      std::copy_n(weight.bytes, result.bytes.size(), result.bytes.begin());
    }
  }
  void operator()(const op::Full& full) const { fill(full.value); }
  void operator()(const op::Extent& extent) const { fill(extent.value.traced()); }
  void operator()(const op::Iota& iota) const {
    for_each_element(shape, [&](int64_t position, const Shape& at) { result.set(position, at[iota.dim]); });
  }

  void operator()(const op::Elementwise& apply) const {
    // A half-precision Full is read from its node, where it has not been rounded.
    std::array<const op::Full*, 3> uniform{};
    for (std::size_t i = 0; i < operands.size(); ++i) uniform[i] = graph[node.operands[i]].as<op::Full>();
    std::array<Scalar, 3> values;
    const std::span used(values.data(), operands.size());
    const DType dtype = operands.back()->type.dtype;
    for (int64_t position = 0; position < count; ++position) {
      for (std::size_t i = 0; i < used.size(); ++i) {
        used[i] = uniform[i] != nullptr ? uniform[i]->value : operands[i]->get(position);
      }
      result.set(position, evaluate(apply.op, dtype, used));
    }
  }
  void operator()(const op::Cast& /*cast*/) const {
    for (int64_t position = 0; position < count; ++position) result.set(position, operands[0]->get(position));
  }

  void operator()(const op::Reshape& /*reshape*/) const { result.bytes = operands[0]->bytes; }
  void operator()(const op::Permute& permute) const {
    const Shape source = operand_strides();
    Shape strides;
    for (const int dim : permute.order) strides.push_back(source[dim]);
    copy_strided(0, strides);
  }
  void operator()(const op::Slice& slice) const {
    Shape strides = operand_strides();
    const int64_t offset = slice.start.traced() * strides[slice.dim];
    strides[slice.dim] *= slice.step;
    copy_strided(offset, strides);
  }
  void operator()(const op::Expand& /*expand*/) const {
    Shape strides = operand_strides();
    for (std::size_t dim = 0; dim < strides.size(); ++dim) {
      if (operands[0]->type.shape[dim] == 1) strides[dim] = 0;
    }
    copy_strided(0, strides);
  }
  void operator()(const op::Pad& pad) const {
    fill(pad.fill);
    paste(*operands[0], position_at(pad.before.traced(), row_major_strides(shape)));
  }
  void operator()(const op::Window& window) const {
    Shape strides = operand_strides();
    // A step that is never taken may be large enough to overflow.
    strides.push_back(shape.back() == 1 ? 0 : strides[window.dim] * window.dilation);
    strides[window.dim] *= shape[window.dim] == 1 ? 0 : window.stride;
    copy_strided(0, strides);
  }
  void operator()(const op::Concat& concat) const {
    const int64_t stride = row_major_strides(shape)[concat.dim];
    int64_t start = 0;
    for (const Array* piece : operands) {
      paste(*piece, start * stride);
      start += piece->type.shape[concat.dim];
    }
  }

  void operator()(const op::Reduce& reduce) const {
    Shape strides = row_major_strides(shape);
    for (const int dim : reduce.dims) strides[dim] = 0;
    std::vector<Scalar> totals(count, identity_of(reduce.op, node.type.dtype));
    for_each_element(operands[0]->type.shape, [&](int64_t position, const Shape& at) {
      Scalar& total = totals[position_at(at, strides)];
      total = accumulate_scalar(reduce.op, node.type.dtype, total, operands[0]->get(position));
    });
    store_all(totals);
  }
  void operator()(const op::Scan& scan) const {
    for_each_line(scan.dim, [&](int64_t first, int64_t stride) {
      Scalar total = identity_of(scan.op, node.type.dtype);
      for (int64_t i = 0; i < shape[scan.dim]; ++i) {
        total = accumulate_scalar(scan.op, node.type.dtype, total, operands[0]->get(first + i * stride));
        result.set(first + i * stride, total);
      }
    });
  }
  void operator()(const op::ArgSort& sort) const {
    for_each_line(sort.dim, [&](int64_t first, int64_t stride) {
      std::vector<int64_t> order(shape[sort.dim]);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        if (sort.descending) std::swap(a, b);
        return sorts_before(operands[0]->get(first + a * stride), operands[0]->get(first + b * stride));
      });
      for (int64_t i = 0; i < shape[sort.dim]; ++i) result.set(first + i * stride, order[i]);
    });
  }

  void operator()(const op::Gather& /*gather*/) const {
    for (int64_t position = 0; position < count; ++position) {
      copy_element(*operands[0], indexed_position(position), position);
    }
  }
  void operator()(const op::Scatter& scatter) const {
    std::vector<Scalar> values(count);
    for (int64_t position = 0; position < count; ++position) values[position] = operands[0]->get(position);
    const int64_t update_count = operands[1]->type.element_count();
    for (int64_t position = 0; position < update_count; ++position) {
      Scalar& target = values[indexed_position(position)];
      const Scalar update = operands[1]->get(position);
      target =
          scatter.combine ? accumulate_scalar(*scatter.combine, node.type.dtype, target, update) : update;
    }
    store_all(values);
  }

  void operator()(const op::MatMul& /*matmul*/) const { detail::run_matmul(operands, result); }
  void operator()(const op::Conv& geometry) const { detail::run_conv(geometry, operands, result); }
  void operator()(const op::Attention& options) const { detail::run_attention(options, operands, result); }
};

template <class Type>
void check_arrays(const char* what, std::span<const Array> given, const std::vector<Type>& expected) {
  if (given.size() != expected.size()) fail("got {} {}s instead of {}", given.size(), what, expected.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const TensorType type = ValueType(expected[i]).traced();
    if (given[i].type != type || given[i].bytes.size() != type.byte_count()) {
      fail("{} {} is {} in {} bytes instead of {}", what, i, to_string(given[i].type), given[i].bytes.size(),
           to_string(type));
    }
  }
}

/// How often each node is read on the way to the graph's results.
std::vector<int> needed_use_counts(const Graph& graph) {
  std::vector<int> uses(graph.size());
  for (const NodeId id : graph.outputs) ++uses[id];
  for (const NodeId id : graph.next_states) ++uses[id];
  for (NodeId id = graph.size(); id-- > 0;) {
    if (uses[id] == 0) continue;
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }
  return uses;
}

}  // namespace

Array Array::zeros(TensorType type) {
  std::vector<std::byte> bytes(type.byte_count());
  return {std::move(type), std::move(bytes)};
}

Scalar Array::get(int64_t position) const {
  return Scalar::load(type.dtype, &bytes[position * size_of(type.dtype)]);
}

void Array::set(int64_t position, Scalar value) {
  value.store(type.dtype, &bytes[position * size_of(type.dtype)]);
}

std::vector<Array> interpret(const Graph& graph, std::span<const Array> inputs, std::span<Array> states,
                             const NodeObserver& observer) {
  check_arrays("input", inputs, graph.inputs);
  check_arrays("state", states, graph.states);
  std::vector<int> uses = needed_use_counts(graph);
  std::vector<Array> values(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (uses[id] == 0) continue;
    const Node& node = graph[id];
    std::vector<const Array*> operands;
    for (const NodeId operand : node.operands) operands.push_back(&values[operand]);
    values[id] = Array::zeros(node.type.traced());
    std::visit(NodeRunner{graph, node, operands, inputs, states, values[id]}, node.op);
    if (observer) observer(id, values[id]);
    for (const NodeId operand : node.operands) {
      if (--uses[operand] == 0) values[operand] = {};
    }
  }
  for (std::size_t i = 0; i < graph.next_states.size(); ++i) states[i] = values[graph.next_states[i]];
  std::vector<Array> outputs;
  outputs.reserve(graph.outputs.size());
  for (const NodeId id : graph.outputs) outputs.push_back(values[id]);
  return outputs;
}

}  // namespace ingot::ir
