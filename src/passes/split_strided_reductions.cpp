#include <algorithm>
#include <array>

#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::ReduceOp;
using ir::Value;

/// An operand as [outer, length, kept, run], of which `length` and `run` are reduced. A group norm of a
/// channels-last image has [batch, places, groups, channels of a group].
struct Layout {
  Size outer = 1;
  Size length = 1;
  Size kept = 1;
  Size run = 1;
  int64_t piece = 0;

  Size pieces() const { return ceil_div(length, piece); }
};

std::optional<Layout> layout_to_split(const Sizes& shape, const std::vector<int>& dims) {
  Layout layout;
  const std::array parts{&layout.outer, &layout.length, &layout.kept, &layout.run};
  std::size_t part = 0;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (is_same(shape[dim], 1)) continue;
    if (std::binary_search(dims.begin(), dims.end(), dim) != (part % 2 == 1)) ++part;
    if (part == parts.size()) return std::nullopt;
    *parts[part] *= shape[dim];
  }
  constexpr int64_t kFewestElements = 1 << 18;
  constexpr int64_t kShortestWholeLine = 128;
  constexpr int64_t kResultsThatFillGpu = 1 << 15;
  const int64_t elements = element_count(shape).typical();
  if (is_same(layout.kept, 1) || layout.run.typical() >= kShortestWholeLine || elements < kFewestElements ||
      layout.length.typical() < 256 || (layout.outer * layout.kept).typical() >= kResultsThatFillGpu) {
    return std::nullopt;
  }
  layout.piece = elements >= 1 << 24 ? 256 : elements >= 1 << 22 ? 64 : 32;
  return layout;
}

/// As [outer, pieces, piece, kept, run].
Value in_pieces(Value x, const Layout& layout, Scalar fill) {
  x = ir::reshape(x, {layout.outer, layout.length, layout.kept, layout.run});
  x = ir::pad(x, Sizes(4), {0, layout.pieces() * layout.piece - layout.length, 0, 0}, fill);
  return ir::reshape(x, {layout.outer, layout.pieces(), layout.piece, layout.kept, layout.run});
}

/// `x` and `centre`, if `squares` is (x - centre)^2 with a centre for each result.
std::optional<std::pair<Value, Value>> as_squared_deviations(Value squares, const Sizes& result) {
  if (!ir::is_element_op(squares.node(), ir::ElementOp::Mul) || squares.operand(0) != squares.operand(1))
    return std::nullopt;
  const Value deviation = squares.operand(0);
  if (!ir::is_element_op(deviation.node(), ir::ElementOp::Sub)) return std::nullopt;
  const Value centre = deviation.operand(1);
  if (!centre.node().is<ir::op::Expand>() || !are_same(centre.operand(0).shape(), result))
    return std::nullopt;
  return std::pair(deviation.operand(0), centre.operand(0));
}

/// Each piece sums its deviations from its own first element, which needs no centre yet and, unlike a sum of
/// plain squares, stays exact where the mean is large.
Value squared_deviations_of_pieces(Value x, Value centre, const Layout& layout) {
  ir::Graph& graph = *x.graph;
  const Value pieces = in_pieces(x, layout, 0);
  const Value pivot = ir::slice(pieces, 2, 0, 1);
  // One for each sum, since a shared one would be stored and keep the two sums from joining the mean's
  // kernel.
  std::array offsets{pieces - pivot, pivot - pieces};
  Value count = ir::full(graph, {DType::Int64, {}}, layout.piece);
  if (!is_multiple(layout.length, layout.piece)) {
    const Value left = -(ir::iota(graph, {layout.pieces(), 1, 1, 1}, 0) * layout.piece - layout.length);
    count = ir::apply(ir::ElementOp::Min, {count, left});
    const Value exists = ir::apply(ir::ElementOp::Lt, {ir::iota(graph, {layout.piece, 1, 1}, 0), left});
    for (Value& offset : offsets) offset = ir::select(exists, offset, ir::full_like(offset, 0));
  }
  const Value sum = ir::reduce(ReduceOp::Sum, offsets[0], {2});
  const Value squares = ir::reduce(ReduceOp::Sum, offsets[1] * offsets[1], {2});
  const Value gap = pivot - ir::reshape(centre, {layout.outer, 1, 1, layout.kept, 1});
  return squares + gap * (sum * 2 + gap * ir::cast(count, x.dtype()));
}

}  // namespace

ir::Graph split_strided_reductions(const ir::Graph& graph) {
  return rewrite(graph, [](const Site& site) -> std::optional<Value> {
    const auto* reduction = site.node.as<ir::op::Reduce>();
    if (reduction == nullptr) return std::nullopt;
    const Value x = site.operands[0];
    const std::optional<Layout> layout = layout_to_split(x.shape(), reduction->dims);
    if (!layout) return std::nullopt;
    const ValueType& type = site.node.type;
    const DType wide = is_half(type.dtype) ? DType::Float32 : type.dtype;
    const bool sums_floats = reduction->op == ReduceOp::Sum && is_float(wide) && wide == type.dtype;
    const auto deviations = sums_floats ? as_squared_deviations(x, type.shape) : std::nullopt;
    const Value partial =
        deviations
            ? squared_deviations_of_pieces(deviations->first, deviations->second, *layout)
            : ir::reduce(reduction->op,
                         in_pieces(ir::cast(x, wide), *layout, ir::identity_of(reduction->op, wide)), {2});
    return ir::cast(ir::reshape(ir::reduce(reduction->op, partial, {1, 4}), type.shape), type.dtype);
  });
}

}  // namespace ingot::passes
