#include <algorithm>

#include "core/switches.h"
#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

bool has_attention_kernel(const Site& site, const Capabilities& device) {
  constexpr int kWidestTiledHead = 256;
  constexpr int kMostElementsOfLane = 32;
  // The subtotals of a wider one may not fit in shared memory.
  constexpr int kWidestHead = 1024;
  const ir::Value query = site.operands[0];
  if (query.dtype() == DType::Float64 || is_disabled("attention")) return false;
  if (!device.is_gpu) return true;
  if (device.subgroup_size == 0) return false;
  const Size head = std::max(query.size(-1), site.operands[2].size(-1));
  if (query.size(-2).typical() <= ir::kMostUntiledRows)
    return head <= std::clamp(kMostElementsOfLane * device.subgroup_size, kWidestTiledHead, kWidestHead);
  return head <= kWidestTiledHead &&
         (is_half(query.dtype()) ? device.has_tiled_attention : device.has_tiled_float32_attention);
}

/// For `count` queries from `first` on.
ir::Value attention_by_parts(const Site& site, const ir::op::Attention& options, Size first, Size count) {
  const auto rows_of = [&](int operand) {
    return ir::slice(site.operands[operand], site.operands[operand].rank() - 2, first, count);
  };
  const DType dtype = site.node.type.dtype;
  const DType wide = is_half(dtype) ? DType::Float32 : dtype;
  const ir::Value products = ir::matmul_transposed(rows_of(0), site.operands[1], wide) * options.scale;
  const ir::Value scores =
      ir::select(rows_of(3), products, ir::full_like(products, 0)) + ir::cast(rows_of(4), wide);
  const int last = scores.rank() - 1;
  ir::Value weights = ir::softmax(scores, last);
  if (options.zero_masked_rows) {
    const ir::Value peak = ir::reduce(ir::ReduceOp::Max, scores, {last});
    const ir::Value masked = ir::apply(ir::ElementOp::Eq, {peak, ir::full_like(peak, lowest_value(wide))});
    weights = ir::select(masked, ir::full_like(weights, 0), weights);
  }
  return ir::matmul_transposed(ir::cast(weights, dtype), ir::transpose(site.operands[2], -1, -2));
}

/// Takes the queries in bands, so that not all the scores exist at once.
ir::Value attention_in_bands(const Site& site, const ir::op::Attention& options) {
  const int64_t most_scores = is_disabled("thresholds") ? 1 << 12 : 1 << 26;
  const int64_t least_rows = is_disabled("thresholds") ? 16 : 128;
  constexpr int64_t kMostBands = 64;
  const ir::Value bias = site.operands[4];
  const Size rows = bias.size(-2);
  const int64_t wanted = ceil_div(bias.element_count().typical(), most_scores);
  const int64_t count = std::max<int64_t>(std::min({wanted, kMostBands, rows.typical() / least_rows}), 1);
  const Size height = rows / count;
  std::vector<ir::Value> bands;
  for (int64_t band = 0; band < count; ++band)
    bands.push_back(
        attention_by_parts(site, options, height * band, band + 1 < count ? height : rows - height * band));
  return ir::concat(bands, bias.rank() - 2);
}

}  // namespace

ir::Graph expand_unsupported_attention(const ir::Graph& graph, const Capabilities& device) {
  return rewrite(graph, [&](const Site& site) -> std::optional<ir::Value> {
    const auto* options = site.node.as<ir::op::Attention>();
    if (options == nullptr || has_attention_kernel(site, device)) return std::nullopt;
    return attention_in_bands(site, *options);
  });
}

}  // namespace ingot::passes
