#include "schedule/draft.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/traits.h"
#include "schedule/inliner.h"
#include "schedule/placement.h"

namespace ingot::schedule {
namespace {

/// Some of a shape's dims, walked by one loop variable.
struct Loop {
  Variable variable;
  std::vector<int> dims;
};

std::vector<int> dims_between(int begin, int end) {
  std::vector<int> dims(end - begin);
  std::iota(dims.begin(), dims.end(), begin);
  return dims;
}

/// kColumn for `dims`, and kRow for the others.
std::vector<Loop> rows_and_columns(int rank, const std::vector<int>& dims) {
  std::vector<int> others = dims_between(0, rank);
  std::erase_if(others, [&](int dim) { return std::find(dims.begin(), dims.end(), dim) != dims.end(); });
  return {{kRow, others}, {kColumn, dims}};
}

/// kBatch for the leading dims, and one variable each for the last two.
std::vector<Loop> matrices(int rank, Variable second_last, Variable last) {
  return {{kBatch, dims_between(0, rank - 2)}, {second_last, {rank - 2}}, {last, {rank - 1}}};
}

/// Sets the kernel's extents to cover `shape`, and returns the coordinates that its variables reach.
Coordinates cover(Kernel& kernel, const Sizes& shape, const std::vector<Loop>& loops) {
  Coordinates at(shape.size());
  for (const Loop& loop : loops) {
    Sizes extents;
    for (const int dim : loop.dims) extents.push_back(shape[dim]);
    kernel.extents[loop.variable] = element_count(extents);
    const Coordinates part = unflatten(kernel.variable(loop.variable), extents);
    for (std::size_t i = 0; i < part.size(); ++i) at[loop.dims[i]] = part[i];
  }
  return at;
}

Coordinates cover(Kernel& kernel, const Sizes& shape) {
  return cover(kernel, shape, {{kRow, dims_between(0, static_cast<int>(shape.size()))}});
}

class Drafter {
 public:
  Drafter(const ir::Graph& graph, const Capabilities& device)
      : graph_(graph),
        device_(device),
        placement_(place_nodes(graph, device)),
        buffer_of_(graph.size(), -1) {}

  Draft run() && {
    for (std::size_t slot = 0; slot < graph_.states.size(); ++slot) {
      add_buffer(Buffer::Kind::State, slot, graph_.states[slot]);
    }
    for (ir::NodeId id = 0; id < graph_.size(); ++id) {
      if (placement_.live[id] && placement_.stored[id] && !is_empty(id)) buffer_of_[id] = store_node(id);
    }
    write_outputs();
    write_states();
    return std::move(draft_);
  }

 private:
  bool is_empty(ir::NodeId id) const { return graph_[id].type.element_count() == 0; }
  const Sizes& shape_of(ir::NodeId id) const { return graph_[id].type.shape; }
  /// The states' buffers are made first.
  static BufferId state_buffer(std::size_t slot) { return static_cast<BufferId>(slot); }

  BufferId add_buffer(Buffer::Kind kind, std::size_t slot, const ValueType& type) {
    draft_.buffers.push_back({kind, static_cast<int>(slot), type.dtype, type.element_count()});
    draft_.fillings.push_back(kind == Buffer::Kind::State ? Filling::Updates : Filling::Whole);
    return static_cast<BufferId>(draft_.buffers.size() - 1);
  }

  DraftKernel& add_kernel(Algorithm algorithm) {
    draft_.kernels.emplace_back().algorithm = algorithm;
    return draft_.kernels.back();
  }

  Inliner inliner_for(Kernel& kernel, ir::NodeId id) const {
    Inliner inliner(graph_, buffer_of_, kernel);
    inliner.note_origin(id);
    return inliner;
  }

  BufferId store_node(ir::NodeId id) {
    const ir::Node& node = graph_[id];
    if (const auto* input = node.as<ir::op::Input>())
      return add_buffer(Buffer::Kind::Input, input->index, node.type);
    if (const auto* state = node.as<ir::op::State>()) return state_buffer(state->index);
    if (const auto* constant = node.as<ir::op::Constant>()) {
      draft_.constants.push_back(constant->weight);
      return add_buffer(Buffer::Kind::Constant, draft_.constants.size() - 1, node.type);
    }
    if (node.is<ir::op::Scatter>()) return scatter(id);

    const BufferId buffer = add_buffer(Buffer::Kind::Temporary, 0, node.type);
    if (node.is<ir::op::Reduce>()) {
      reduce(id, buffer);
    } else if (node.is<ir::op::MatMul>()) {
      is_tiled_product(graph_, node, device_) ? contract(id, buffer) : multiply_and_reduce(id, buffer);
    } else if (node.is<ir::op::Attention>()) {
      attend(id, buffer);
    } else if (node.is<ir::op::Scan, ir::op::ArgSort>()) {
      order_along_dim(id, buffer);
    } else if (node.is<ir::op::Concat>()) {
      concatenate(id, buffer);
    } else {
      copy(id, buffer);
    }
    return buffer;
  }

  void copy(ir::NodeId id, BufferId buffer) {
    Kernel& kernel = add_kernel(Map{});
    const ExprId value = inliner_for(kernel, id).element(id, cover(kernel, shape_of(id)));
    kernel.stores.push_back({buffer, kernel.variable(kRow), value});
  }

  void concatenate(ir::NodeId id, BufferId buffer) {
    const int dim = graph_[id].as<ir::op::Concat>()->dim;
    draft_.fillings[buffer] = Filling::Pieces;
    Size start = 0;
    for (const ir::NodeId piece : graph_[id].operands) {
      Kernel& kernel = add_kernel(Map{});
      Coordinates at = cover(kernel, shape_of(piece));
      const ExprId value = inliner_for(kernel, id).element(piece, at);
      at[dim] = at[dim] + start;
      kernel.stores.push_back({buffer, flatten(at, shape_of(id)), value});
      start += shape_of(piece)[dim];
    }
  }

  void reduce(ir::NodeId id, BufferId buffer) {
    const auto& reduction = *graph_[id].as<ir::op::Reduce>();
    const ir::NodeId source = graph_[id].operands[0];
    Kernel& kernel = add_kernel(Reduction{});
    const Coordinates at =
        cover(kernel, shape_of(source), rows_and_columns(graph_[id].type.rank(), reduction.dims));
    const ExprId value = inliner_for(kernel, id).element(source, at);
    kernel.stores.push_back({buffer, kernel.variable(kRow), kernel.body.reduce(reduction.op, value)});
  }

  /// How long the start of `dim` is, if one slice takes that and nothing else reads the node; otherwise 0.
  int64_t read_prefix(ir::NodeId id, int dim) const {
    constexpr ir::NodeId kReach = 8;
    if (placement_.users[id] != 1) return 0;
    for (ir::NodeId user = id + 1; user < std::min(id + kReach, graph_.size()); ++user) {
      const auto* slice = graph_[user].as<ir::op::Slice>();
      if (slice == nullptr || !placement_.live[user] || graph_[user].operands[0] != id) continue;
      const bool is_prefix = slice->dim == dim && is_same(slice->start, 0) && slice->step == 1;
      return is_prefix ? shape_of(user)[dim].highest() : 0;
    }
    return 0;
  }

  void order_along_dim(ir::NodeId id, BufferId buffer) {
    const ir::Node& node = graph_[id];
    const auto* scan = node.as<ir::op::Scan>();
    const auto* sort = node.as<ir::op::ArgSort>();
    DraftKernel& kernel = add_kernel({});
    const int dim = scan != nullptr ? scan->dim : sort->dim;
    if (sort != nullptr) kernel.wanted_columns = read_prefix(id, dim);
    const Coordinates at = cover(kernel, node.type.shape, rows_and_columns(node.type.rank(), {dim}));
    const ExprId element = inliner_for(kernel, id).element(node.operands[0], at);
    kernel.algorithm = scan != nullptr ? Algorithm(Scan{element, scan->op}) : Sort{element, sort->descending};
    kernel.stores.push_back({buffer, flatten(at, node.type.shape), kernel.body.result(node.type.dtype)});
  }

  ExprId matrix_operand(Inliner& inliner, Kernel& kernel, ir::NodeId id, Variable rows,
                        Variable columns) const {
    return inliner.element(id, cover(kernel, shape_of(id), matrices(graph_[id].type.rank(), rows, columns)));
  }

  void store_matrix_result(Kernel& kernel, const ValueType& type, BufferId buffer) {
    const Coordinates at = cover(kernel, type.shape, matrices(type.rank(), kRow, kColumn));
    const ExprId value = kernel.body.cast(kernel.body.result(DType::Float32), type.dtype);
    kernel.stores.push_back({buffer, flatten(at, type.shape), value});
  }

  void contract(ir::NodeId id, BufferId buffer) {
    Kernel& kernel = add_kernel({});
    Inliner inliner = inliner_for(kernel, id);
    kernel.algorithm = Contraction{matrix_operand(inliner, kernel, graph_[id].operands[0], kRow, kDepth),
                                   matrix_operand(inliner, kernel, graph_[id].operands[1], kColumn, kDepth),
                                   graph_[id].as<ir::op::MatMul>()->reads_bytes};
    store_matrix_result(kernel, graph_[id].type, buffer);
  }

  void attend(ir::NodeId id, BufferId buffer) {
    const std::vector<ir::NodeId>& operands = graph_[id].operands;
    Kernel& kernel = add_kernel({});
    Inliner inliner = inliner_for(kernel, id);
    const auto of_row = [&](std::size_t position) {
      if (position >= operands.size()) return kNoExpr;
      const int rank = graph_[id].type.rank();
      return inliner.element(operands[position],
                             cover(kernel, shape_of(operands[position]),
                                   {{kBatch, dims_between(0, rank - 2)}, {kRow, {rank - 2}}}));
    };
    kernel.algorithm = Attention{.queries = matrix_operand(inliner, kernel, operands[0], kRow, kDepth),
                                 .keys = matrix_operand(inliner, kernel, operands[1], kKey, kDepth),
                                 .values = matrix_operand(inliner, kernel, operands[2], kKey, kColumn),
                                 .keep = matrix_operand(inliner, kernel, operands[3], kRow, kKey),
                                 .bias = matrix_operand(inliner, kernel, operands[4], kRow, kKey),
                                 .spans = {of_row(5), of_row(6), of_row(7)},
                                 .options = *graph_[id].as<ir::op::Attention>()};
    store_matrix_result(kernel, graph_[id].type, buffer);
  }

  void multiply_and_reduce(ir::NodeId id, BufferId buffer) {
    const ir::Node& node = graph_[id];
    const Sizes& shape = node.type.shape;
    const int rank = node.type.rank();
    DraftKernel& kernel = add_kernel(Reduction{});
    // Neighbouring rows share a row of the larger operand, so that it is read from memory once.
    std::vector<int> order = dims_between(0, rank);
    if (shape[rank - 2].typical() < shape[rank - 1].typical()) std::swap(order[rank - 2], order[rank - 1]);
    const Coordinates at = cover(kernel, shape, {{kRow, order}});
    kernel.extents[kColumn] = shape_of(node.operands[0]).back();
    kernel.is_matrix_vector = is_same(kernel.extents[kRow], shape.back());

    Coordinates left_at = at;
    Coordinates right_at = at;
    right_at[rank - 2] = at.back();
    left_at.back() = right_at.back() = kernel.variable(kColumn);
    Inliner inliner = inliner_for(kernel, id);
    Body& body = kernel.body;
    const DType sum_dtype = is_half(node.type.dtype) ? DType::Float32 : node.type.dtype;
    const ExprId left = body.cast(inliner.element(node.operands[0], left_at), sum_dtype);
    const ExprId right = body.cast(inliner.element(node.operands[1], right_at), sum_dtype);
    const ExprId sum = body.reduce(ir::ReduceOp::Sum, body.apply(ir::ElementOp::Mul, left, right));
    kernel.stores.push_back({buffer, flatten(at, shape), body.cast(sum, node.type.dtype)});
  }

  ir::NodeId below_reshapes(ir::NodeId id) const {
    while (buffer_of_[id] < 0 && graph_[id].is<ir::op::Reshape>()) id = graph_[id].operands[0];
    return id;
  }

  /// The buffer of a scatter's base, if nothing else will ever look at the old content; else -1.
  BufferId reusable_buffer(ir::NodeId base) const {
    const ir::NodeId owner = below_reshapes(base);
    for (ir::NodeId id = base; id != owner; id = graph_[id].operands[0]) {
      if (placement_.users[id] != 1) return -1;
    }
    if (placement_.users[owner] != 1 || graph_[owner].is<ir::op::Input, ir::op::Constant>()) return -1;
    return buffer_of_[owner];
  }

  /// The dims of a scatter's updates along which two updates might hit one element.
  std::vector<int> colliding_dims(const ir::Node& node) const {
    const Sizes& shape = shape_of(node.operands[1]);
    std::vector<int> dims = dims_between(0, static_cast<int>(shape.size()));
    for (std::size_t position = 2; position < node.operands.size(); ++position) {
      Kernel scratch;
      Coordinates at;
      for (std::size_t dim = 0; dim < shape.size(); ++dim) at.push_back(Index::variable(dim, shape[dim]));
      const ExprId index = Inliner(graph_, buffer_of_, scratch).element(node.operands[position], at);
      if (scratch.body[index].kind != Expr::Kind::Position) continue;
      std::erase_if(dims, [&](int dim) { return scratch.body[index].index == at[dim]; });
    }
    return dims;
  }

  BufferId scatter(ir::NodeId id) {
    const ir::Node& node = graph_[id];
    const ir::NodeId updates = node.operands[1];
    BufferId buffer = reusable_buffer(node.operands[0]);
    if (buffer < 0) {
      buffer = add_buffer(Buffer::Kind::Temporary, 0, node.type);
      copy(node.operands[0], buffer);
    }
    draft_.fillings[buffer] = Filling::Updates;
    if (is_empty(updates)) return buffer;

    const auto [combine, is_sorted] = *node.as<ir::op::Scatter>();
    Kernel& kernel = add_kernel(combine ? Algorithm(Accumulate{*combine, is_sorted}) : Map{});
    const Coordinates at = cover(
        kernel, shape_of(updates),
        rows_and_columns(graph_[updates].type.rank(), combine ? colliding_dims(node) : std::vector<int>{}));
    Inliner inliner = inliner_for(kernel, id);
    ExprId valid = kNoExpr;
    const Coordinates target =
        inliner.indexed(std::span(node.operands).subspan(2), at, node.type.shape, &valid);
    kernel.stores.push_back({buffer, flatten(target, node.type.shape), inliner.element(updates, at), valid});
    return buffer;
  }

  void write_outputs() {
    for (std::size_t slot = 0; slot < graph_.outputs.size(); ++slot) {
      const ir::NodeId id = graph_.outputs[slot];
      if (is_empty(id)) continue;
      const BufferId existing = buffer_of_[below_reshapes(id)];
      if (existing >= 0 && draft_.buffers[existing].kind == Buffer::Kind::Temporary) {
        draft_.buffers[existing].kind = Buffer::Kind::Output;
        draft_.buffers[existing].slot = static_cast<int>(slot);
      } else {
        copy(id, add_buffer(Buffer::Kind::Output, slot, graph_[id].type));
      }
    }
  }

  /// Every new value is complete outside the states before any state is overwritten.
  void write_states() {
    std::map<BufferId, BufferId> sources;
    for (std::size_t slot = 0; slot < graph_.next_states.size(); ++slot) {
      const ir::NodeId id = graph_.next_states[slot];
      BufferId source = buffer_of_[below_reshapes(id)];
      if (is_empty(id) || source == state_buffer(slot)) continue;
      if (source < 0 || draft_.buffers[source].kind == Buffer::Kind::State) {
        source = add_buffer(Buffer::Kind::Temporary, 0, graph_[id].type);
        copy(id, source);
      }
      sources[state_buffer(slot)] = source;
    }
    for (const auto& [state, source] : sources) {
      DraftKernel& kernel = add_kernel(Map{});
      kernel.is_pinned = true;
      kernel.extents[kRow] = draft_.buffers[state].element_count;
      const Index row = kernel.variable(kRow);
      kernel.stores.push_back({state, row, kernel.body.load(source, draft_.buffers[state].dtype, row)});
    }
  }

  const ir::Graph& graph_;
  const Capabilities& device_;
  Placement placement_;
  std::vector<BufferId> buffer_of_;
  Draft draft_;
};

}  // namespace

Draft draft_kernels(const ir::Graph& graph, const Capabilities& device) {
  return Drafter(graph, device).run();
}

}  // namespace ingot::schedule
