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

/// Of keys, as int64 with one for each row.
struct KeyRange {
  Value first;
  Value end;
};

/// Where `is_shown` is true, if it only compares the keys' positions with a number for each row.
std::optional<KeyRange> range_shown_by(Value is_shown) {
  const auto* const applied = is_shown.node().as<ir::op::Elementwise>();
  if (applied == nullptr) return std::nullopt;
  const ElementOp op = applied->op;
  if (op == ElementOp::And) {
    const auto one = range_shown_by(is_shown.operand(0));
    const auto other = one ? range_shown_by(is_shown.operand(1)) : std::nullopt;
    if (!one || !other) return std::nullopt;
    return KeyRange{ir::apply(ElementOp::Max, {one->first, other->first}),
                    ir::apply(ElementOp::Min, {one->end, other->end})};
  }
  if (op != ElementOp::Le && op != ElementOp::Lt) return std::nullopt;
  const int last = is_shown.rank() - 1;
  for (const int side : {0, 1}) {
    const auto* const keys = is_shown.operand(side).node().as<ir::op::Iota>();
    const Value bound = is_shown.operand(1 - side);
    if (keys == nullptr || keys->dim != last || !bound.node().is<ir::op::Expand>() ||
        !is_same(bound.operand(0).size(-1), 1))
      continue;
    Value edge = ir::slice(bound, last, 0, 1);
    const Value count = ir::full_like(edge, is_shown.size(-1));
    edge = ir::apply(ElementOp::Min, {edge, count}) + ((op == ElementOp::Le) == (side == 0) ? 1 : 0);
    return side == 0 ? KeyRange{ir::full_like(edge, 0), edge} : KeyRange{edge, count};
  }
  return std::nullopt;
}

/// What `search_rows` finds, for a causal or a sliding mask, with no look at the keys.
std::optional<KeySpans> spans_by_formula(Value bias) {
  const Size keys = bias.size(-1);
  const auto* const cut = bias.node().as<ir::op::Slice>();
  if (cut != nullptr && cut->dim == bias.rank() - 1 && cut->step == 1 && is_same(cut->start, 0))
    bias = bias.operand(0);
  const auto* const applied = bias.node().as<ir::op::Elementwise>();
  const auto is_all = [&](int operand, double value) {
    return ir::uniform_value(bias.operand(operand)).value_or(1).to_double() == value;
  };
  if (applied == nullptr || applied->op != ElementOp::Select || !is_all(1, 0) ||
      !is_all(2, lowest_value(DType::Float32).to_double()))
    return std::nullopt;
  const std::optional<KeyRange> range = range_shown_by(bias.operand(0));
  if (!range) return std::nullopt;
  const Value none = ir::full_like(range->first, 0);
  const Value count = ir::full_like(none, keys);
  const Value first = ir::apply(ElementOp::Max, {range->first, none});
  const Value end = ir::apply(ElementOp::Min, {range->end, count});
  const Value shows_any = ir::apply(ElementOp::Lt, {first, end});
  const auto or_else = [&](Value span, Value if_none) {
    return ir::cast(ir::select(shows_any, span, if_none), DType::Int32);
  };
  return KeySpans{or_else(first, count), or_else(end, count), or_else(end, none)};
}

/// Searches each row once, however many heads or queries repeat it.
KeySpans spans_of(Value bias, const Capabilities& device) {
  const bool expands = bias.node().is<ir::op::Expand>();
  const bool keeps_rows = (expands || bias.node().is<ir::op::Reshape>()) && bias.operand(0).rank() > 0 &&
                          is_same(bias.operand(0).size(-1), bias.size(-1));
  if (!keeps_rows) {
    // A GPU searches quickly, and its kernels would repeat the formula in every thread.
    const std::optional<KeySpans> known = device.is_gpu ? std::nullopt : spans_by_formula(bias);
    return known ? *known : search_rows(bias);
  }
  Sizes shape = bias.shape();
  shape.back() = 1;
  KeySpans spans = spans_of(bias.operand(0), device);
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
    for (const Value span : spans_of(bias, device)) operands.push_back(span);
    return ir::rebuild(site.graph, site.node, operands);
  });
}

}  // namespace ingot::passes
