#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

/// The 8-bit constant that `matrix` is a conversion of, with its rows as `matrix` has them.
std::optional<ir::Value> stored_bytes_of(ir::Value matrix) {
  bool is_turned = false;
  int casts = 0;
  for (; matrix.node().is<ir::op::Permute, ir::op::Cast>(); matrix = matrix.operand(0)) {
    const auto* const permute = matrix.node().as<ir::op::Permute>();
    is_turned ^= permute != nullptr && permute->order[0] == 1;
    casts += permute == nullptr ? 1 : 0;
  }
  if (casts != 1 || matrix.dtype() != DType::Int8 || !matrix.node().is<ir::op::Constant>())
    return std::nullopt;
  return is_turned ? ir::transpose(matrix, 0, 1) : matrix;
}

}  // namespace

ir::Graph scale_integer_weights(const ir::Graph& graph) {
  return rewrite(graph, [](const Site& site) -> std::optional<ir::Value> {
    if (!site.node.is<ir::op::MatMul>()) return std::nullopt;
    const ir::Value matrix = site.operands[1];
    const std::optional<ir::Value> bytes =
        matrix.rank() == 2 && is_float(matrix.dtype()) ? stored_bytes_of(matrix) : std::nullopt;
    if (!bytes) return std::nullopt;
    const TensorType type{matrix.dtype(), {int64_t{matrix.size(0)}, 1}};
    std::vector<std::byte> ones(type.byte_count());
    for (std::size_t at = 0; at < ones.size(); at += size_of(type.dtype))
      Scalar(1).store(type.dtype, &ones[at]);
    const ir::Value scaled =
        ir::cast(*bytes, type.dtype) * ir::constant(site.graph, ir::Weight::own(type, std::move(ones)));
    return ir::rebuild(site.graph, site.node, std::vector{site.operands[0], scaled});
  });
}

}  // namespace ingot::passes
