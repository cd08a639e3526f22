#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

/// Slices before any broadcast along other dims, so that layers with one mask still share it.
ir::Value first_columns(ir::Value scores, int64_t count) {
  const bool expands = scores.node().is<ir::op::Expand>();
  const bool keeps_rows = (expands || scores.node().is<ir::op::Reshape>()) && scores.operand(0).rank() > 0 &&
                          is_same(scores.operand(0).size(-1), scores.size(-1));
  if (!keeps_rows) return ir::slice(scores, scores.rank() - 1, 0, count);
  Sizes shape = scores.shape();
  shape.back() = count;
  const ir::Value inner = first_columns(scores.operand(0), count);
  return expands ? ir::expand(inner, shape) : ir::reshape(inner, shape);
}

}  // namespace

ir::Graph limit_keys(const ir::Graph& graph, KeyLimit limit) {
  return rewrite(graph, [&](const Site& site) -> std::optional<ir::Value> {
    const auto* const options = site.node.as<ir::op::Attention>();
    if (options == nullptr || !is_same(site.operands[1].size(-2), limit.capacity)) return std::nullopt;
    const auto first_rows = [&](ir::Value cache) {
      return ir::slice(cache, cache.rank() - 2, 0, limit.visible);
    };
    return ir::attention(site.operands[0], first_rows(site.operands[1]), first_rows(site.operands[2]),
                         first_columns(site.operands[3], limit.visible),
                         first_columns(site.operands[4], limit.visible), *options);
  });
}

}  // namespace ingot::passes
