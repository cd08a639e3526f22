#include <array>

#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::ElementOp;
using ir::ReduceOp;
using ir::Value;

/// With fewer, a tile of queries takes its keys in a step or two anyway.
constexpr int64_t kMostKeysUnsearched = 256;

/// The last three operands of an ir::op::Attention.
using KeySpans = std::array<Value, 3>;

KeySpans search_rows(Value bias) {
  const int last = bias.rank() - 1;
  const Value key = ir::cast(ir::iota(*bias.graph, bias.shape(), last), DType::Int32);
  const Value count = ir::full_like(key, bias.size(-1));
  const Value floor = ir::reduce(ReduceOp::Max, bias, {last}) - ir::op::Attention::kHidingGap;
  // Strictly below, since the gap is lost in a row that holds nothing but the lowest float.
  const Value is_hidden = ir::apply(
      ElementOp::Or, {ir::apply(ElementOp::Lt, {bias, floor}),
                      ir::apply(ElementOp::Eq, {bias, ir::full_like(bias, lowest_value(DType::Float32))})});
  const Value first = ir::reduce(ReduceOp::Min, ir::select(is_hidden, count, key), {last});
  const Value ends_zeros = ir::apply(
      ElementOp::And,
      {ir::apply(ElementOp::Le, {first, key}), ir::apply(ElementOp::Ne, {bias, ir::full_like(bias, 0)})});
  return {first, ir::reduce(ReduceOp::Min, ir::select(ends_zeros, key, count), {last}),
          ir::reduce(ReduceOp::Max, ir::select(is_hidden, ir::full_like(key, 0), key + 1), {last})};
}

/// Searches each row once, however many heads or queries repeat it.
KeySpans spans_of(Value bias) {
  const bool expands = bias.node().is<ir::op::Expand>();
  const bool keeps_rows = (expands || bias.node().is<ir::op::Reshape>()) && bias.operand(0).rank() > 0 &&
                          is_same(bias.operand(0).size(-1), bias.size(-1));
  if (!keeps_rows) return search_rows(bias);
  Sizes shape = bias.shape();
  shape.back() = 1;
  KeySpans spans = spans_of(bias.operand(0));
  for (Value& span : spans) span = expands ? ir::expand(span, shape) : ir::reshape(span, shape);
  return spans;
}

}  // namespace

ir::Graph find_visible_keys(const ir::Graph& graph, const Capabilities& device) {
  return rewrite(graph, [&](const Site& site) -> std::optional<Value> {
    if (!site.node.is<ir::op::Attention>()) return std::nullopt;
    const Value bias = site.operands[4];
    // A GPU's kernels for few queries pass over hidden keys by themselves.
    const bool uses_spans =
        !device.is_gpu || (device.has_tiled_attention && bias.size(-2).typical() > ir::kMostUntiledRows);
    if (!uses_spans || ir::uniform_value(bias) || bias.size(-1).typical() <= kMostKeysUnsearched ||
        bias.size(-1).highest() > INT32_MAX) {
      return std::nullopt;
    }
    std::vector<Value> operands = site.operands;
    operands.resize(5);
    for (const Value span : spans_of(bias)) operands.push_back(span);
    return ir::rebuild(site.graph, site.node, operands);
  });
}

}  // namespace ingot::passes
