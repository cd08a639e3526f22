#include <algorithm>
#include <array>

#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::Value;
namespace op = ir::op;

/// With fewer, most of a vector would be idle.
constexpr int64_t kLeastPooledChannels = 8;

/// [N, C, spatial..] becomes [N, spatial.., C].
Sizes with_channels_last(Sizes per_dim) {
  std::rotate(per_dim.begin() + 1, per_dim.begin() + 2, per_dim.end());
  return per_dim;
}

/// The dim that a window or a slice works on; -1 for another node.
int cut_dim(const ir::Node& node) {
  if (node.is<op::Window>()) return node.as<op::Window>()->dim;
  return node.is<op::Slice>() ? node.as<op::Slice>()->dim : -1;
}

std::optional<Value> pool_channels_last(const Site& site) {
  const op::Reduce& reduction = *site.node.as<op::Reduce>();
  Value x = site.operands[0];
  if (x.node().is<op::Cast>() && x.dtype() == DType::Float32) x = x.operand(0);
  const int rank = x.rank() - static_cast<int>(reduction.dims.size());
  std::vector<Value> cuts;
  for (; x.rank() > rank && cut_dim(x.node()) >= 2 && cut_dim(x.node()) < rank; x = x.operand(0))
    cuts.push_back(x);
  const bool is_pool = !cuts.empty() && x.rank() == rank && reduction.dims.front() == rank;
  if (!is_pool || (x.dtype() != DType::Float32 && !is_half(x.dtype())) ||
      x.size(1).typical() < kLeastPooledChannels) {
    return std::nullopt;
  }

  const std::vector<int> order = channels_last_order(rank);
  const ir::Node padded = x.node();
  const auto* const pad = padded.as<op::Pad>();
  x = ir::cast(ir::permute(pad != nullptr ? x.operand(0) : x, order), DType::Float32);
  if (pad != nullptr) {
    const op::Pad turned{with_channels_last(pad->before), pad->fill};
    x = ir::rebuild(site.graph, {turned, {}, {DType::Float32, with_channels_last(padded.type.shape)}},
                    std::array{x});
  }
  for (auto cut = cuts.rbegin(); cut != cuts.rend(); ++cut) {
    const ir::Node node = cut->node();
    const auto* const window = node.as<op::Window>();
    const auto* const slice = node.as<op::Slice>();
    x = window != nullptr
            ? ir::window(x, window->dim - 1, node.type.shape.back(), window->stride, window->dilation)
            : ir::slice(x, slice->dim - 1, slice->start, node.type.shape[slice->dim], slice->step);
  }
  x = ir::cast(ir::reduce(reduction.op, x, reduction.dims), site.node.type.dtype);
  std::vector<int> back = inverse_of(order);
  back.insert(back.end(), reduction.dims.begin(), reduction.dims.end());
  return ir::permute(x, back);
}

std::optional<Value> depthwise_in_float32(const Site& site) {
  const op::Conv& geometry = *site.node.as<op::Conv>();
  const Value weight = site.operands[1];
  if (!is_half(weight.dtype()) || geometry.groups == 1 || weight.size(1) != 1) return std::nullopt;
  const Value x = ir::cast(site.operands[0], DType::Float32);
  return ir::cast(ir::conv(x, ir::cast(weight, DType::Float32), geometry), site.node.type.dtype);
}

}  // namespace

ir::Graph lay_out_windows(const ir::Graph& graph) {
  const std::vector<bool> is_static = ir::static_nodes(graph);
  return rewrite(graph, [&](const Site& site) -> std::optional<Value> {
    if (is_static[site.old_id]) return std::nullopt;
    if (site.node.is<op::Conv>()) return depthwise_in_float32(site);
    return site.node.is<op::Reduce>() ? pool_channels_last(site) : std::nullopt;
  });
}

}  // namespace ingot::passes
