#include "schedule/inliner.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/traits.h"

namespace ingot::schedule {

using ir::ElementOp;
using ir::Node;
using ir::NodeId;
namespace op = ir::op;

Coordinates unflatten(const Index& position, std::span<const Size> shape) {
  Coordinates coordinates(shape.size());
  Size stride = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    if (!is_same(shape[dim], 1)) coordinates[dim] = position / stride % shape[dim];
    stride *= shape[dim];
  }
  return coordinates;
}

Index flatten(const Coordinates& coordinates, const Sizes& shape) {
  Index position;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) position = position * shape[dim] + coordinates[dim];
  return position;
}

void Inliner::note_origin(NodeId id) {
  const int origin = graph_[id].origin;
  auto& origins = kernel_.origins;
  if (origin >= 0 && std::find(origins.begin(), origins.end(), origin) == origins.end()) {
    origins.push_back(origin);
  }
}

ExprId Inliner::element(NodeId id, const Coordinates& at) {
  const Node& node = graph_[id];
  if (buffer_of_[id] >= 0) return body_.load(buffer_of_[id], node.type.dtype, flatten(at, node.type.shape));
  for (auto [entry, end] = done_.equal_range(id); entry != end; ++entry) {
    if (entry->second.first == at) return entry->second.second;
  }
  const ExprId value = compute(id, at);
  done_.emplace(id, std::pair(at, value));
  return value;
}

ExprId Inliner::compute(NodeId id, const Coordinates& at) {
  const Node& node = graph_[id];
  if (const auto* full = node.as<op::Full>()) return body_.literal(node.type.dtype, full->value);
  if (const auto* extent = node.as<op::Extent>()) return body_.position(extent->value);
  if (const auto* iota = node.as<op::Iota>()) return body_.position(at[iota->dim]);
  if (node.is<op::Pad>()) return pad(node, at);
  if (ir::is_view(node)) return element(node.operands[0], through_view(node, at));

  note_origin(id);
  if (const auto* elementwise = node.as<op::Elementwise>()) {
    std::array operands{kNoExpr, kNoExpr, kNoExpr};
    for (std::size_t i = 0; i < node.operands.size(); ++i) operands[i] = element(node.operands[i], at);
    return body_.apply(elementwise->op, operands[0], operands[1], operands[2]);
  }
  if (node.is<op::Cast>()) return body_.cast(element(node.operands[0], at), node.type.dtype);
  if (node.is<op::Concat>()) return concat(node, at);
  if (node.is<op::Gather>()) {
    const NodeId data = node.operands[0];
    return element(data, indexed(std::span(node.operands).subspan(1), at, graph_[data].type.shape));
  }
  fail_unsupported("'{}' cannot be scheduled: the graph has not been through the passes",
                   ir::to_string(node.op));
}

Coordinates Inliner::through_view(const Node& view, const Coordinates& at) const {
  const Sizes& source = graph_[view.operands[0]].type.shape;
  if (view.is<op::Reshape>()) return unflatten(flatten(at, view.type.shape), source);
  Coordinates inner = at;
  if (const auto* permute = view.as<op::Permute>()) {
    for (std::size_t dim = 0; dim < at.size(); ++dim) inner[permute->order[dim]] = at[dim];
  } else if (const auto* slice = view.as<op::Slice>()) {
    inner[slice->dim] = at[slice->dim] * slice->step + slice->start;
  } else if (const auto* window = view.as<op::Window>()) {
    inner[window->dim] = at[window->dim] * window->stride + at.back() * window->dilation;
    inner.pop_back();
  } else {
    for (std::size_t dim = 0; dim < at.size(); ++dim) {
      if (is_same(source[dim], 1)) inner[dim] = 0;
    }
  }
  return inner;
}

/// Null unless `id` is only a view of a buffer. `at` may be out of range where `mask` is false.
ExprId Inliner::masked_load(NodeId id, Coordinates at, ExprId mask) {
  NodeId base = id;
  for (; buffer_of_[base] < 0; base = graph_[base].operands[0]) {
    if (!ir::is_view(graph_[base]) || graph_[base].is<op::Pad>()) return kNoExpr;
  }
  // Reshapes alone keep the position, which spares the divisions that out-of-range coordinates would leave.
  const auto only_reshapes = [&](NodeId from) {
    while (from != base && graph_[from].is<op::Reshape>()) from = graph_[from].operands[0];
    return from == base;
  };
  for (; !only_reshapes(id); id = graph_[id].operands[0]) at = through_view(graph_[id], at);
  return body_.load(buffer_of_[base], graph_[id].type.dtype, flatten(at, graph_[id].type.shape), mask);
}

ExprId Inliner::pad(const Node& node, const Coordinates& at) {
  const op::Pad& padding = *node.as<op::Pad>();
  const NodeId source = node.operands[0];
  const Sizes& shape = graph_[source].type.shape;
  Coordinates inner = at;
  ExprId inside = body_.literal(DType::Bool, true);
  for (std::size_t dim = 0; dim < at.size(); ++dim) {
    if (is_same(shape[dim], node.type.shape[dim])) continue;
    inner[dim] = at[dim] - padding.before[dim];
    inside = body_.both(inside, body_.in_range(inner[dim], shape[dim]));
  }
  const ExprId fill = body_.literal(node.type.dtype, padding.fill);
  ExprId value = masked_load(source, inner, inside);
  if (value != kNoExpr && body_[fill].literal.bits() == 0) return value;
  if (value == kNoExpr) {
    // Wrapping keeps the unused reads in range, and unlike clamping it keeps vectors contiguous.
    for (std::size_t dim = 0; dim < at.size(); ++dim) {
      if (!is_same(shape[dim], node.type.shape[dim])) inner[dim] = inner[dim] % shape[dim];
    }
    value = element(source, inner);
  }
  return body_.apply(ElementOp::Select, inside, value, fill);
}

ExprId Inliner::concat(const Node& node, const Coordinates& at) {
  const int dim = node.as<op::Concat>()->dim;
  ExprId value = kNoExpr;
  Size start = 0;
  for (const NodeId piece : node.operands) {
    const Size extent = graph_[piece].type.shape[dim];
    Coordinates inner = at;
    inner[dim] = (at[dim] - start) % extent;
    const ExprId candidate = element(piece, inner);
    value = value == kNoExpr
                ? candidate
                : body_.apply(ElementOp::Select, body_.in_range(at[dim] - start, extent), candidate, value);
    start += extent;
  }
  return value;
}

Coordinates Inliner::indexed(std::span<const NodeId> indices, const Coordinates& at, const Sizes& shape,
                             ExprId* valid) {
  Coordinates coordinates(shape.size());
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    const ExprId given = element(indices[dim], at);
    const ExprId checked = body_.checked(given, shape[dim]);
    switch (body_[checked].kind) {
      case Expr::Kind::Literal: coordinates[dim] = body_[checked].literal.to_int(); break;
      case Expr::Kind::Position: coordinates[dim] = body_[checked].index; break;
      default:
        coordinates[dim] = Index::computed(checked, shape[dim]);
        if (valid != nullptr) *valid = body_.both(*valid, body_.apply(ElementOp::Eq, checked, given));
    }
  }
  return coordinates;
}

}  // namespace ingot::schedule
