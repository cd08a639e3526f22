#include <algorithm>

#include "core/switches.h"
#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

bool has_attention_kernel(const Site& site, const Capabilities& device) {
  constexpr int64_t kMaxHeadSize = 256;
  const ir::Value query = site.operands[0];
  if (query.dtype() == DType::Float64 || is_disabled("attention")) return false;
  if (!device.is_gpu) return true;
  if (device.subgroup_size == 0) return false;
  if (std::max(query.size(-1), site.operands[2].size(-1)) > kMaxHeadSize) return false;
  return query.size(-2).typical() <= ir::kMostUntiledRows ||
         (device.has_tiled_attention && is_half(query.dtype()));
}

ir::Value attention_by_parts(const Site& site, const ir::op::Attention& options) {
  const DType dtype = site.node.type.dtype;
  const DType wide = is_half(dtype) ? DType::Float32 : dtype;
  const ir::Value products = ir::matmul_transposed(site.operands[0], site.operands[1], wide) * options.scale;
  const ir::Value scores =
      ir::select(site.operands[3], products, ir::full_like(products, 0)) + ir::cast(site.operands[4], wide);
  const int last = scores.rank() - 1;
  ir::Value weights = ir::softmax(scores, last);
  if (options.zero_masked_rows) {
    const ir::Value peak = ir::reduce(ir::ReduceOp::Max, scores, {last});
    const ir::Value masked = ir::apply(ir::ElementOp::Eq, {peak, ir::full_like(peak, lowest_value(wide))});
    weights = ir::select(masked, ir::full_like(weights, 0), weights);
  }
  return ir::matmul_transposed(ir::cast(weights, dtype), ir::transpose(site.operands[2], -1, -2));
}

}  // namespace

ir::Graph expand_unsupported_attention(const ir::Graph& graph, const Capabilities& device) {
  return rewrite(graph, [&](const Site& site) -> std::optional<ir::Value> {
    const auto* options = site.node.as<ir::op::Attention>();
    if (options == nullptr || has_attention_kernel(site, device)) return std::nullopt;
    return attention_by_parts(site, *options);
  });
}

}  // namespace ingot::passes
