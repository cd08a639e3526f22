#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::Value;

/// Scans dim 1 of [outer, length, inner].
Value scan_in_pieces(ir::ReduceOp op, Value x, int64_t piece) {
  const Size outer = x.size(0);
  const Size length = x.size(1);
  const Size inner = x.size(2);
  const Size count = ceil_div(length, piece);
  const Scalar identity = ir::identity_of(op, x.dtype());
  const Value pieces = ir::reshape(ir::pad(x, {0, 0, 0}, {0, count * piece - length, 0}, identity),
                                   {outer, count, piece, inner});
  const Value totals = ir::scan(op, ir::reduce(op, pieces, {2}), 1);
  const Value before = ir::slice(ir::pad(totals, {0, 1, 0, 0}, {0, 0, 0, 0}, identity), 1, 0, count);
  const Value scanned = ir::apply(ir::combiner_of(op, x.dtype()), {before, ir::scan(op, pieces, 2)});
  return ir::slice(ir::reshape(scanned, {outer, count * piece, inner}), 1, 0, length);
}

}  // namespace

ir::Graph split_scans(const ir::Graph& graph, const Capabilities& device) {
  return rewrite(graph, [&](const Site& site) -> std::optional<Value> {
    const auto* scan = site.node.as<ir::op::Scan>();
    if (scan == nullptr) return std::nullopt;
    const ValueType& type = site.node.type;
    const Size outer = element_count(Sizes(type.shape.begin(), type.shape.begin() + scan->dim));
    const Size inner = element_count(Sizes(type.shape.begin() + scan->dim + 1, type.shape.end()));
    const Size length = type.shape[scan->dim];
    // A thread takes a row whose neighbours lie beside it, and a workgroup any other.
    constexpr int64_t kLeastAdjacentRows = 32;
    const bool by_threads = inner.typical() >= kLeastAdjacentRows;
    const int64_t piece = by_threads ? 64 : 2048;
    const int64_t enough_rows = int64_t{device.processor_count} * (by_threads ? 512 : 2);
    if (length.typical() <= 4 * piece || (outer * inner).typical() >= enough_rows) return std::nullopt;

    const Value x = ir::cast(site.operands[0], is_half(type.dtype) ? DType::Float32 : type.dtype);
    const Value scanned = scan_in_pieces(scan->op, ir::reshape(x, {outer, length, inner}), piece);
    return ir::cast(ir::reshape(scanned, type.shape), type.dtype);
  });
}

}  // namespace ingot::passes
