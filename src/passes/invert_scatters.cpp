#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::Value;

/// The row that each row of the updates goes to, if all their other coordinates stay as they are.
std::optional<Value> targets_of_rows(const Site& site) {
  const Sizes shape = site.operands[1].shape();
  const Value targets = site.operands[2];
  if (shape.size() != site.node.type.shape.size() || !targets.node().is<ir::op::Expand>() ||
      !is_same(targets.operand(0).element_count(), shape[0]) ||
      !is_same(targets.operand(0).size(0), shape[0]))
    return std::nullopt;
  for (std::size_t dim = 1; dim < shape.size(); ++dim) {
    const auto* const iota = site.operands[2 + dim].node().as<ir::op::Iota>();
    if (iota == nullptr || iota->dim != static_cast<int>(dim) ||
        !is_same(shape[dim], site.node.type.shape[dim]))
      return std::nullopt;
  }
  return ir::reshape(targets.operand(0), {shape[0]});
}

bool is_worth_inverting(const Site& site) {
  constexpr int64_t kLeastWidth = 64;
  // Fewer are copied in less time than further launches take.
  constexpr int64_t kLeastUpdates = 1 << 16;
  const Value base = site.operands[0];
  const int64_t updates = site.operands[1].element_count().typical();
  return ir::uniform_value(base) && base.rank() > 1 && updates >= kLeastUpdates &&
         2 * updates >= base.element_count().typical() &&
         base.element_count().typical() >= kLeastWidth * base.size(0).typical();
}

}  // namespace

ir::Graph invert_scatters(const ir::Graph& graph) {
  return rewrite(graph, [](const Site& site) -> std::optional<Value> {
    const auto* const scatter = site.node.as<ir::op::Scatter>();
    if (scatter == nullptr || scatter->combine || !is_worth_inverting(site)) return std::nullopt;
    const std::optional<Value> targets = targets_of_rows(site);
    if (!targets) return std::nullopt;
    const Sizes& shape = site.node.type.shape;
    Sizes column(shape.size(), 1);
    column[0] = shape[0];
    const Value sources = ir::reshape(ir::scatter(ir::full(site.graph, {DType::Int64, {shape[0]}}, -1),
                                                  ir::iota(site.graph, targets->shape(), 0), {*targets}),
                                      column);
    const Value zero = ir::full_like(sources, 0);
    std::vector<Value> indices{ir::apply(ir::ElementOp::Max, {sources, zero})};
    for (int dim = 1; dim < site.node.type.rank(); ++dim) indices.push_back(ir::iota(site.graph, shape, dim));
    return ir::select(ir::apply(ir::ElementOp::Le, {zero, sources}), ir::gather(site.operands[1], indices),
                      site.operands[0]);
  });
}

}  // namespace ingot::passes
