#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "core/sizes/sizes.h"
#include "ir/element_op.h"
#include "ir/weight.h"

namespace ingot::ir {

using NodeId = std::int32_t;

// The primitives. A node's own shape and dtype complete its attributes. Dims are never negative.
// Nothing broadcasts or converts implicitly.
namespace op {

struct Input {
  int index;
  bool operator==(const Input&) const = default;
};
/// A buffer's value at the start of the call.
struct State {
  int index;
  bool operator==(const State&) const = default;
};
struct Constant {
  std::shared_ptr<const Weight> weight;
  bool operator==(const Constant& other) const { return weight->identity == other.weight->identity; }
};
struct Full {
  Scalar value;
  bool operator==(const Full&) const = default;
};
/// Int64 elements that all equal a size which is not constant.
struct Extent {
  Size value;
  bool operator==(const Extent& other) const { return is_same(value, other.value); }
};
/// Each element's int64 coordinate along `dim`.
struct Iota {
  int dim;
  bool operator==(const Iota&) const = default;
};

struct Elementwise {
  ElementOp op;
  bool operator==(const Elementwise&) const = default;
};
struct Cast {
  bool operator==(const Cast&) const = default;
};

struct Reshape {
  bool operator==(const Reshape&) const = default;
};
/// Dim `i` of the result is dim `order[i]` of the operand.
struct Permute {
  std::vector<int> order;
  bool operator==(const Permute&) const = default;
};
/// result[i] = operand[start + i * step] along `dim`. The step may be negative.
struct Slice {
  int dim;
  Size start;
  int64_t step;
  bool operator==(const Slice& other) const {
    return dim == other.dim && is_same(start, other.start) && step == other.step;
  }
};
/// Repeats dims of extent 1; the rank stays.
struct Expand {
  bool operator==(const Expand&) const = default;
};
/// The operand starts at `before` in each dim, and the rest is `fill`.
struct Pad {
  Sizes before;
  Scalar fill;
  bool operator==(const Pad& other) const { return are_same(before, other.before) && fill == other.fill; }
};
/// Adds a last dim: result[.., i, .., j] = operand[.., i * stride + j * dilation, ..] along `dim`.
struct Window {
  int dim;
  int64_t stride;
  int64_t dilation;
  bool operator==(const Window&) const = default;
};
struct Concat {
  int dim;
  bool operator==(const Concat&) const = default;
};

/// `dims` ascend and stay, with extent 1. Half precision accumulates in float32, here and below.
struct Reduce {
  ReduceOp op;
  std::vector<int> dims;
  bool operator==(const Reduce&) const = default;
};
/// Inclusive.
struct Scan {
  ReduceOp op;
  int dim;
  bool operator==(const Scan&) const = default;
};
/// The int64 positions that sort `dim`. Stable, with NaN the greatest value.
struct ArgSort {
  int dim;
  bool descending;
  bool operator==(const ArgSort&) const = default;
};

/// Operands: data, then for each of its dims an int64 index of the result's shape.
/// result[p] = data[index0[p], index1[p], ...]. An index outside [0, extent) is an error at run time.
struct Gather {
  bool operator==(const Gather&) const = default;
};
/// Operands: base, updates, then for each dim of base an int64 index of the shape of updates.
/// The result is base, with updates[p] put at, or combined into, [index0[p], index1[p], ...].
struct Scatter {
  std::optional<ReduceOp> combine;
  /// A promise that updates which might meet come in the order of their targets.
  bool is_sorted = false;
  bool operator==(const Scatter&) const = default;
};

/// [batch.., M, K] times [batch.., N, K] gives [batch.., M, N]: both operands end in the summed dim.
/// Half-precision operands may give float32.
struct MatMul {
  /// Asks that the left operand, which is (cast(bytes) - zero) * scale or the start of that, be kept as
  /// bytes.
  bool reads_bytes = false;
  bool operator==(const MatMul&) const = default;
};
/// Input [N, C, spatial..] and weight [O, C / groups, spatial..], with zero padding on both sides.
struct Conv {
  Shape stride;
  Shape padding;
  Shape dilation;
  int64_t groups;
  bool operator==(const Conv&) const = default;
};
/// Operands: query [batch.., M, D], key [batch.., N, D], value [batch.., N, E], keep (bool) and bias
/// (float32), both [batch.., M, N]. The result is softmax(select(keep, scale * query key^T, 0) + bias) value.
/// A key may be skipped unread if it is hidden: its bias is minus infinity, or lies more than kHidingGap
/// below the highest of its row. Three int32 operands [batch.., M, 1] may follow, which only repeat what the
/// bias says of each row: its first key that is not hidden, where the zeros from there on end, and where all
/// such keys end.
struct Attention {
  /// The lowest float16, with which some models mask, is a little further down.
  static constexpr double kHidingGap = 60000;
  double scale;
  bool zero_masked_rows;  // a row of minus infinities gives 0 rather than NaN
  bool operator==(const Attention&) const = default;
};

}  // namespace op

using Op = std::variant<op::Input, op::State, op::Constant, op::Full, op::Extent, op::Iota, op::Elementwise,
                        op::Cast, op::Reshape, op::Permute, op::Slice, op::Expand, op::Pad, op::Window,
                        op::Concat, op::Reduce, op::Scan, op::ArgSort, op::Gather, op::Scatter, op::MatMul,
                        op::Conv, op::Attention>;

struct Node {
  Op op;
  std::vector<NodeId> operands;
  ValueType type;
  int origin = -1;  // into Graph::origins

  template <class... Ops>
  bool is() const {
    return (std::holds_alternative<Ops>(op) || ...);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
};

/// Nodes in an order of execution. Equal nodes exist once. Build it through ir/build.h.
class Graph {
 public:
  /// Returns an equal node if there is one. Invalidates references to nodes.
  NodeId add(Op op, std::vector<NodeId> operands, ValueType type);
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }

  std::vector<ValueType> inputs;
  std::vector<TensorType> states;
  std::vector<NodeId> outputs;
  /// The value of each state after the call.
  std::vector<NodeId> next_states;

  /// The operators that nodes came from, for messages and profiles. New nodes get `current_origin`.
  std::vector<std::string> origins;
  int current_origin = -1;

 private:
  std::vector<Node> nodes_;
  std::unordered_multimap<std::size_t, NodeId> by_hash_;
};

/// The primitive and its attributes, as "permute [1, 0]".
std::string to_string(const Op& op);
std::string to_string(const Graph& graph);

}  // namespace ingot::ir
