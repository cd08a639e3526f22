#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {

ir::Graph narrow_products(const ir::Graph& graph, DType dtype) {
  // Beneath the views, so that the narrow copy is the one that gets stored.
  const auto narrow = [&](ir::Value x) {
    return replace_under_views(x, [&](ir::Value base) { return ir::cast(base, dtype); }).value_or(x);
  };
  return rewrite(graph, [&](const Site& site) -> std::optional<ir::Value> {
    const std::vector<ir::Value>& in = site.operands;
    if (in.empty() || in[0].dtype() != DType::Float32) return std::nullopt;
    if (site.node.is<ir::op::MatMul>())
      return ir::matmul_transposed(narrow(in[0]), narrow(in[1]), DType::Float32);
    if (const auto* geometry = site.node.as<ir::op::Conv>()) {
      return ir::conv(narrow(in[0]), narrow(in[1]), *geometry, DType::Float32);
    }
    if (const auto* options = site.node.as<ir::op::Attention>()) {
      return ir::cast(ir::attention(narrow(in[0]), narrow(in[1]), narrow(in[2]), in[3], in[4], *options),
                      DType::Float32);
    }
    return std::nullopt;
  });
}

}  // namespace ingot::passes
