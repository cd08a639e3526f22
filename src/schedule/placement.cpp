#include "schedule/placement.h"

#include <algorithm>
#include <utility>

#include "ir/traits.h"

namespace ingot::schedule {
namespace {

using ir::Graph;
using ir::Node;
using ir::NodeId;
namespace op = ir::op;

/// Bounds the size of kernels, and the depth of the recursion that builds them.
constexpr int kMaxInlineCost = 96;
constexpr int kMaxIndexGrowth = 128;
constexpr int kMaxRepeatedCost = 8;
constexpr int kMaxRepeatedStaticCost = 48;
constexpr int kLeastOuterGrowth = 2;

bool needs_own_kernel(const Node& node) {
  // An inlined concatenation reads all of its pieces for each element.
  if (node.is<op::Concat>())
    return node.operands.size() > (node.type.element_count().typical() <= 1 << 16 ? 4 : 2);
  return node.is<op::Reduce, op::Scan, op::ArgSort, op::Scatter, op::MatMul, op::Attention>();
}

bool reads_bytes(const Node& node) { return node.is<op::MatMul>() && node.as<op::MatMul>()->reads_bytes; }

bool is_scaled_integers(const Graph& graph, NodeId id) {
  bool is_scaled = false;
  for (; is_float(graph[id].type.dtype); id = graph[id].operands[0]) {
    const Node& node = graph[id];
    is_scaled |= ir::is_element_op(node, ir::ElementOp::Mul);
    if (!node.is<op::Reshape, op::Cast, op::Elementwise>()) return false;
  }
  return is_scaled;
}

int innermost_dim(const Sizes& shape) {
  int dim = static_cast<int>(shape.size()) - 1;
  while (dim > 0 && is_same(shape[dim], 1)) --dim;
  return dim;
}

/// Whether it picks whole matrices, as the experts of a layer are picked. A product reads those where they
/// lie.
bool gathers_matrices(const Graph& graph, const Node& node) {
  const int rank = node.type.rank();
  if (!node.is<op::Gather>() || rank < 3 || node.operands.size() < 4) return false;
  const int picked = static_cast<int>(node.operands.size()) - 3;
  for (int position = 0; position < picked + 2; ++position) {
    const Node* index = &graph[node.operands[position + 1]];
    if (index->is<op::Expand>()) index = &graph[index->operands[0]];
    const auto* iota = index->as<op::Iota>();
    const Sizes& shape = index->type.shape;
    if (position >= picked ? iota == nullptr || iota->dim != rank - 2 + position - picked
                           : !is_same(shape[rank - 2] * shape[rank - 1], 1)) {
      return false;
    }
  }
  return true;
}

/// What it takes to compute one element of a node that has no buffer.
struct InlineCost {
  int operations = 0;
  int depth = 0;
  /// A reshape of rearranged data may repeat the whole index in each coordinate, so these multiply.
  int index_growth = 1;
  bool is_rearranged = false;
  bool only_cheap = true;
  /// Takes a function that is worth a table, as opposed to a lookup.
  bool is_table = false;
  bool reads_product = false;
  int64_t largest_load = 0;  // among what changes from call to call
};

class Placer {
 public:
  Placer(const Graph& graph, const Capabilities& device)
      : graph_(graph),
        device_(device),
        static_(ir::static_nodes(graph)),
        depends_on_sizes_(ir::size_dependent_nodes(graph)),
        dequantizes_(graph.size()),
        has_other_users_(graph.size()),
        is_only_picked_from_(graph.size(), true),
        repeats_(graph.size()),
        costs_(graph.size()) {
    placement_.live = ir::live_nodes(graph);
    placement_.stored.resize(graph.size());
    placement_.users.resize(graph.size());
  }

  Placement run() && {
    count_uses();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (placement_.live[id]) place(id);
    }
    return std::move(placement_);
  }

 private:
  /// Whether `node` reads each element of this operand more than once, or needs it in memory.
  bool repeats_operand(const Node& node, std::size_t position) const {
    if (node.is<op::MatMul, op::ArgSort>()) return true;
    if (node.is<op::Attention>()) return position < 3;
    if (node.is<op::Gather>() && position > 0) return false;
    return node.is<op::Expand, op::Window, op::Gather>() &&
           node.type.element_count().typical() > graph_[node.operands[0]].type.element_count().typical();
  }

  void count_uses() {
    for (const auto* results : {&graph_.outputs, &graph_.next_states}) {
      for (const NodeId id : *results) {
        ++placement_.users[id];
        ++repeats_[id];
        is_only_picked_from_[id] = false;
      }
    }
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!placement_.live[id]) continue;
      const Node& node = graph_[id];
      if (reads_bytes(node) || (dequantizes_[id] && !node.is<op::Cast>()))
        dequantizes_[node.operands[0]] = true;
      for (std::size_t position = 0; position < node.operands.size(); ++position) {
        const NodeId operand = node.operands[position];
        ++placement_.users[operand];
        if (!node.is<op::Elementwise>()) has_other_users_[operand] = true;
        if (!node.is<op::Gather, op::Slice>() || position > 0) is_only_picked_from_[operand] = false;
        if (node.is<op::Elementwise>() && position > 0 && node.operands[position - 1] == operand) continue;
        const int reads = dequantizes_[id] || repeats_operand(node, position) ? 2
                          : ir::is_view(node)                                 ? repeats_[id]
                                                                              : 1;
        repeats_[operand] = std::min(2, repeats_[operand] + reads);
      }
    }
  }

  InlineCost cost_of_reading(NodeId id) const {
    const Node& node = graph_[id];
    if (!placement_.stored[id]) return costs_[id];
    return {.reads_product = node.is<op::MatMul>(),
            .largest_load = static_[id] ? 0 : node.type.element_count().typical()};
  }

  InlineCost inline_cost(const Node& node) const {
    const bool is_free = ir::is_view(node) || node.operands.empty();
    InlineCost cost{.operations = is_free ? 0 : 1, .only_cheap = is_free || ir::is_cheap_arithmetic(node)};
    cost.is_table = node.is<op::Elementwise>() && !cost.only_cheap;
    for (const NodeId operand : node.operands) {
      const InlineCost read = cost_of_reading(operand);
      cost.operations += read.operations;
      cost.depth = std::max(cost.depth, read.depth + 1);
      cost.index_growth = std::max(cost.index_growth, read.index_growth);
      cost.is_rearranged |= read.is_rearranged;
      cost.only_cheap &= read.only_cheap;
      cost.is_table |= read.is_table;
      cost.reads_product |= read.reads_product;
      cost.largest_load = std::max(cost.largest_load, read.largest_load);
    }
    if (!node.is<op::Reshape>()) {
      cost.is_rearranged |= ir::is_view(node) || node.is<op::Concat>();
    } else if (std::exchange(cost.is_rearranged, false)) {
      const Sizes& source = graph_[node.operands[0]].type.shape;
      const auto long_dims =
          std::count_if(source.begin(), source.end(), [](Size extent) { return !is_same(extent, 1); });
      cost.index_growth *= std::max(static_cast<int>(long_dims), 1);
    }
    return cost;
  }

  /// Whether it only picks rows of a buffer, and perhaps blanks some. Reading it then costs no more than
  /// reading a copy.
  bool picks_rows(NodeId id) const {
    const Node& node = graph_[id];
    if (ir::is_element_op(node, ir::ElementOp::Select)) {
      return graph_[node.operands[0]].is<op::Expand>() && graph_[node.operands[2]].is<op::Full>() &&
             !placement_.stored[node.operands[1]] && picks_rows(node.operands[1]);
    }
    if (!node.is<op::Gather>()) return false;
    const auto* const columns = graph_[node.operands.back()].as<op::Iota>();
    NodeId data = node.operands[0];
    while (!placement_.stored[data] && graph_[data].is<op::Reshape>()) data = graph_[data].operands[0];
    return columns != nullptr && columns->dim == node.type.rank() - 1 && placement_.stored[data] &&
           std::all_of(node.operands.begin() + 1, node.operands.end() - 1,
                       [&](NodeId index) { return graph_[index].is<op::Expand, op::Iota>(); });
  }

  bool is_cheap_to_repeat(NodeId id) const {
    const Node& node = graph_[id];
    const InlineCost& cost = costs_[id];
    // What constant folding left is smaller as a formula: masks, indices and quantised weights.
    // Tables that depend on a size, such as rotary angles, could not be folded and are computed once a call.
    if (static_[id] && depends_on_sizes_[id] && cost.is_table) return false;
    if (static_[id]) return cost.operations <= kMaxRepeatedStaticCost;
    if (is_only_picked_from_[id] && picks_rows(id)) return true;
    // What combines broadcasts is much larger than all that it reads.
    const bool is_outer = cost.largest_load * kLeastOuterGrowth <= node.type.element_count().typical();
    if (cost.only_cheap && is_outer && !has_other_users_[id] && placement_.users[id] == 2)
      return cost.operations <= kMaxRepeatedStaticCost;
    if (!cost.only_cheap || cost.operations > kMaxRepeatedCost) return false;
    const bool only_widens = cost.operations == 1 && node.is<op::Cast>() && !narrows(node);
    return only_widens || cost.largest_load == 1 || node.type.dtype == DType::Int64;
  }

  bool narrows(const Node& node) const {
    return node.is<op::Cast>() && size_of(node.type.dtype) <= size_of(graph_[node.operands[0]].type.dtype);
  }

  void place(NodeId id) {
    const Node& node = graph_[id];
    if (node.is<op::MatMul>() && is_tiled_product(graph_, node, device_)) {
      for (NodeId operand : node.operands) {
        while (dequantizes_[operand]) operand = graph_[operand].operands[0];
        make_contiguous(operand);
      }
    }
    if (node.is<op::Attention>()) {
      for (int position = 0; position < 3; ++position) make_contiguous(node.operands[position]);
    }
    if (node.is<op::Window>()) simplify_source_of_windows(node);
    costs_[id] = inline_cost(node);
    if (dequantizes_[id]) return;
    const InlineCost& cost = costs_[id];
    bool store = node.is<op::Input, op::State, op::Constant>() || needs_own_kernel(node) ||
                 std::max(cost.operations, cost.depth) > kMaxInlineCost ||
                 cost.index_growth > kMaxIndexGrowth;
    if (!ir::is_view(node) && !node.operands.empty() && !gathers_matrices(graph_, node)) {
      store |= repeats_[id] > 1 && !is_cheap_to_repeat(id);
      // Otherwise the product would store its wide sums for a later kernel to narrow.
      store |= cost.reads_product && narrows(node);
    }
    if (store && is_wider_copy(node)) {
      // The operand takes half the bytes.
      placement_.stored[node.operands[0]] = true;
      costs_[id] = inline_cost(node);
      return;
    }
    placement_.stored[id] = store;
  }

  bool is_wider_copy(const Node& node) const {
    if (!node.is<op::Cast>() || node.type.dtype != DType::Float32) return false;
    const Node& source = graph_[node.operands[0]];
    return is_half(source.type.dtype) && source.is<op::Elementwise, op::Cast>() && !static_[node.operands[0]];
  }

  /// Windows repeat their source's index many times over, so an intricate one gets a buffer first. The CPU
  /// folds windows over channels only from a buffer.
  void simplify_source_of_windows(const Node& window) {
    constexpr int kMostGrowth = 8;
    const NodeId operand = window.operands[0];
    const NodeId source = graph_[operand].is<op::Pad>() ? graph_[operand].operands[0] : operand;
    const bool needs_channels = !device_.is_gpu && !static_[source] && window.as<op::Window>()->dim == 1 &&
                                window.type.rank() > 3 && !is_contiguous_inside(source);
    if (cost_of_reading(source).index_growth <= kMostGrowth && !needs_channels) return;
    placement_.stored[source] = true;
    costs_[operand] = inline_cost(graph_[operand]);
  }

  /// Follows the innermost dim of `id` down through views to see whether it is innermost in memory too.
  bool is_contiguous_inside(NodeId id) const {
    int dim = innermost_dim(graph_[id].type.shape);
    for (; !placement_.stored[id]; id = graph_[id].operands[0]) {
      const Node& node = graph_[id];
      const bool picks_matrices = gathers_matrices(graph_, node);
      if (!ir::is_view(node) && !picks_matrices) return static_[id];
      const Sizes& source = graph_[node.operands[0]].type.shape;
      if (picks_matrices) {
        dim += static_cast<int>(source.size()) - node.type.rank();
      } else if (const auto* permute = node.as<op::Permute>()) {
        dim = permute->order[dim];
      } else if (const auto* slice = node.as<op::Slice>()) {
        if (slice->dim == dim && slice->step != 1) return false;
      } else if (const auto* window = node.as<op::Window>()) {
        if (dim == node.type.rank() - 1) dim = window->dim;
      } else if (node.is<op::Reshape>()) {
        if (dim != innermost_dim(node.type.shape)) return false;
        dim = innermost_dim(source);
      } else if (dim < 0 || !is_same(source[dim], node.type.shape[dim])) {
        return false;
      }
      if (dim < 0) return true;
    }
    return dim == innermost_dim(graph_[id].type.shape);
  }

  /// Gives a matrix operand a buffer if tiles of it could not be copied as they lie. The copy is made before
  /// windows and broadcasts multiply the data.
  void make_contiguous(NodeId operand) {
    if (is_contiguous_inside(operand)) return;
    NodeId copy = graph_[operand].is<op::Expand>() ? graph_[operand].operands[0] : operand;
    for (NodeId id = operand; !placement_.stored[id] && ir::is_view(graph_[id]);
         id = graph_[id].operands[0]) {
      if (!graph_[id].is<op::Window>()) continue;
      copy = graph_[id].operands[0];
      const Node& source = graph_[copy];
      if (source.is<op::Pad>() &&
          is_same(source.type.shape.back(), graph_[source.operands[0]].type.shape.back())) {
        copy = source.operands[0];
      }
    }
    placement_.stored[copy] = true;
  }

  const Graph& graph_;
  const Capabilities& device_;
  Placement placement_;
  std::vector<bool> static_;
  std::vector<bool> depends_on_sizes_;
  /// The steps from the bytes that a product reads to its operand. They get no buffer.
  std::vector<bool> dequantizes_;
  /// Other than elementwise ones.
  std::vector<bool> has_other_users_;
  /// By gathers and slices.
  std::vector<bool> is_only_picked_from_;
  /// How often each element would be computed if the node were inlined: 0, 1, or 2 for more.
  std::vector<int> repeats_;
  std::vector<InlineCost> costs_;
};

}  // namespace

Placement place_nodes(const Graph& graph, const Capabilities& device) { return Placer(graph, device).run(); }

bool is_tiled_product(const Graph& graph, const Node& product, const Capabilities& device) {
  if (reads_bytes(product)) return true;
  const ValueType& left = graph[product.operands[0]].type;
  const Sizes& shape = product.type.shape;
  // Row by row, the CPU would unpack the weights for each.
  const int64_t most_rows =
      !device.is_gpu && is_scaled_integers(graph, product.operands[1]) ? 2 : ir::kMostUntiledRows;
  return (left.dtype == DType::Float32 || is_half(left.dtype)) &&
         shape[shape.size() - 2].typical() > most_rows &&
         std::min(shape.back().typical(), left.shape.back().typical()) > ir::kMostUntiledRows;
}

}  // namespace ingot::schedule
