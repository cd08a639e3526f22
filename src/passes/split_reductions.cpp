#include <algorithm>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {

ir::Graph split_reductions(const ir::Graph& graph, const Capabilities& device) {
  constexpr int64_t kPieceLength = 4096;
  constexpr int64_t kShortestSplit = 8 * kPieceLength;
  return rewrite(graph, [&](const Site& site) -> std::optional<ir::Value> {
    const auto* reduction = site.node.as<ir::op::Reduce>();
    if (reduction == nullptr) return std::nullopt;
    const ValueType& type = site.node.type;
    ir::Value x = site.operands[0];
    const Size rows = type.element_count();
    const Size length = x.element_count() / rows;
    if (length.typical() < kShortestSplit || rows.typical() >= 2 * device.processor_count)
      return std::nullopt;

    std::vector<int> order;
    for (int dim = 0; dim < x.rank(); ++dim) {
      if (!std::binary_search(reduction->dims.begin(), reduction->dims.end(), dim)) order.push_back(dim);
    }
    order.insert(order.end(), reduction->dims.begin(), reduction->dims.end());
    const DType wide = is_half(type.dtype) ? DType::Float32 : type.dtype;
    const Size pieces = ceil_div(length, kPieceLength);
    x = ir::reshape(ir::permute(ir::cast(x, wide), order), {rows, length});
    x = ir::pad(x, {0, 0}, {0, pieces * kPieceLength - length}, ir::identity_of(reduction->op, wide));
    x = ir::reduce(reduction->op, ir::reshape(x, {rows, pieces, kPieceLength}), {2});
    return ir::cast(ir::reshape(ir::reduce(reduction->op, x, {1}), type.shape), type.dtype);
  });
}

}  // namespace ingot::passes
