#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

// Builds nodes: these functions hold the shape rules, and throw BadInput when one is broken. They return an
// existing node where the primitive would do nothing, and a Full where the result is empty or uniform.
namespace ingot::ir {

/// A node together with its graph.
struct Value {
  Graph* graph = nullptr;
  NodeId id = -1;

  /// Valid until the next node is added; the accessors below return copies for that reason.
  const Node& node() const { return (*graph)[id]; }
  ValueType type() const { return node().type; }
  DType dtype() const { return node().type.dtype; }
  Sizes shape() const { return node().type.shape; }
  int rank() const { return node().type.rank(); }
  /// A negative `dim` counts from the end.
  Size size(int dim) const;
  Size element_count() const { return node().type.element_count(); }
  Value operand(int position) const { return {graph, node().operands[position]}; }
  bool operator==(const Value&) const = default;
};

/// Appends to Graph::inputs.
Value input(Graph& graph, ValueType type);
/// Appends to Graph::states, and to Graph::next_states as unchanged.
Value state(Graph& graph, TensorType type);
Value constant(Graph& graph, std::shared_ptr<const Weight> weight);
/// Half-precision values keep float32's precision, as PyTorch's scalar operands do, until they are stored.
Value full(Graph& graph, ValueType type, Scalar value);
Value full_like(Value like, Scalar value);
/// As `full`, for a size. It leaves no guard.
Value full_of_size(Graph& graph, ValueType type, Size value);
Value iota(Graph& graph, Sizes shape, int dim);

/// Broadcasts the operands to one shape. It does not promote dtypes.
Value apply(ElementOp op, std::vector<Value> operands);
Value cast(Value x, DType dtype);

Value reshape(Value x, Sizes shape);
Value permute(Value x, std::vector<int> order);
/// Swaps two dims, which may be negative.
Value transpose(Value x, int first, int second);
Value slice(Value x, int dim, Size start, Size count, int64_t step = 1);
/// Adds leading dims as needed.
Value expand(Value x, const Sizes& shape);
/// One amount per dim on each side; a negative amount crops.
Value pad(Value x, Sizes before, Sizes after, Scalar fill);
/// Every whole window along `dim`.
Value window(Value x, int dim, Size size, int64_t stride, int64_t dilation = 1);
Value concat(std::span<const Value> pieces, int dim);

Value reduce(ReduceOp op, Value x, std::vector<int> dims);
Value scan(ReduceOp op, Value x, int dim);
Value argsort(Value x, int dim, bool descending);
/// Broadcasts the indices to one shape. Use `iota` for a dim that passes through: it costs nothing.
Value gather(Value data, std::vector<Value> indices);
/// Broadcasts the indices and updates to one shape.
Value scatter(Value base, Value updates, std::vector<Value> indices, std::optional<ReduceOp> combine = {},
              bool is_sorted = false);

/// [batch.., M, K] times [batch.., N, K], with the batch dims broadcast.
Value matmul_transposed(Value left, Value right, std::optional<DType> result = {}, op::MatMul options = {});
Value conv(Value x, Value weight, op::Conv geometry, std::optional<DType> result = {});
/// Broadcasts `keep` and `bias` to the scores' shape. The batch dims of the other three must be equal.
Value attention(Value query, Value key, Value value, Value keep, Value bias, op::Attention options,
                std::span<const Value> key_spans = {});
/// Computes half precision in float32. The attention pass recognises exactly this composition.
Value softmax(Value x, int dim);

/// Repeats `node`, from any graph, on new operands with the shapes of its old ones.
Value rebuild(Graph& graph, const Node& node, std::span<const Value> operands);

Sizes broadcast_shapes(const Sizes& first, const Sizes& second);
/// The value of every element, if `x` is a Full.
std::optional<Scalar> uniform_value(Value x);
/// The same for int64 elements, which may also be an Extent.
std::optional<Size> uniform_size(Value x);

inline Value select(Value condition, Value if_true, Value if_false) {
  return apply(ElementOp::Select, {condition, if_true, if_false});
}
inline Value operator-(Value x) { return apply(ElementOp::Neg, {x}); }
inline Value operator+(Value a, Value b) { return apply(ElementOp::Add, {a, b}); }
inline Value operator-(Value a, Value b) { return apply(ElementOp::Sub, {a, b}); }
inline Value operator*(Value a, Value b) { return apply(ElementOp::Mul, {a, b}); }
inline Value operator/(Value a, Value b) { return apply(ElementOp::Div, {a, b}); }
inline Value operator+(Value a, Scalar b) { return a + full_like(a, b); }
inline Value operator-(Value a, Scalar b) { return a - full_like(a, b); }
inline Value operator*(Value a, Scalar b) { return a * full_like(a, b); }
inline Value operator/(Value a, Scalar b) { return a / full_like(a, b); }

template <std::same_as<Size> Number>
Value full_like(Value like, Number value) {
  return full_of_size(*like.graph, like.type(), value);
}
template <std::same_as<Size> Number>
Value operator+(Value a, Number b) {
  return a + full_like(a, b);
}
template <std::same_as<Size> Number>
Value operator-(Value a, Number b) {
  return a - full_like(a, b);
}
template <std::same_as<Size> Number>
Value operator*(Value a, Number b) {
  return a * full_like(a, b);
}
template <std::same_as<Size> Number>
Value operator/(Value a, Number b) {
  return a / full_like(a, b);
}

}  // namespace ingot::ir
