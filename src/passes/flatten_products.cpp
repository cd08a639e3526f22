#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

/// The one matrix that `x` repeats over its batch, if it does.
std::optional<ir::Value> repeated_matrix(ir::Value x, int views_left = 32) {
  const Sizes matrix{x.size(-2), x.size(-1)};
  if (is_same(x.element_count(), element_count(matrix))) return ir::reshape(x, matrix);
  if (views_left == 0) return std::nullopt;
  if (x.node().is<ir::op::Permute>() && ir::transpose(x, -1, -2) == x.operand(0)) {
    const std::optional<ir::Value> inner = repeated_matrix(x.operand(0), views_left - 1);
    return inner ? std::optional(ir::transpose(*inner, 0, 1)) : std::nullopt;
  }
  if (!x.node().is<ir::op::Expand, ir::op::Reshape>()) return std::nullopt;
  const ir::Value source = x.operand(0);
  if (source.rank() < 2 || !are_same(Sizes{source.size(-2), source.size(-1)}, matrix)) return std::nullopt;
  return repeated_matrix(source, views_left - 1);
}

}  // namespace

ir::Graph flatten_products(const ir::Graph& graph) {
  return rewrite(graph, [](const Site& site) -> std::optional<ir::Value> {
    if (!site.node.is<ir::op::MatMul>() || site.node.type.rank() == 2) return std::nullopt;
    const std::optional<ir::Value> right = repeated_matrix(site.operands[1]);
    if (!right) return std::nullopt;
    const ir::Value left = site.operands[0];
    const ir::Value rows = ir::reshape(left, {left.element_count() / left.size(-1), left.size(-1)});
    return ir::reshape(ir::matmul_transposed(rows, *right, site.node.type.dtype), site.node.type.shape);
  });
}

}  // namespace ingot::passes
