#include "schedule/work.h"

#include <algorithm>
#include <map>

namespace ingot::schedule {
namespace {

using OptionalSizes = std::optional<SizeValues>;

double amount_of(Size size, OptionalSizes sizes) {
  return static_cast<double>(sizes ? size.at(*sizes) : size.typical());
}

/// How many values the loop variables in this mask take together.
double points_of(const Kernel& kernel, OptionalSizes sizes, std::uint32_t variables) {
  double points = 1;
  for (int variable = 0; variable < kVariableCount; ++variable) {
    if ((variables >> variable & 1) != 0) points *= amount_of(kernel.extents[variable], sizes);
  }
  return points;
}

/// An access touches no more elements than it has points, which is what keeps an embedding's table out of it.
std::size_t bytes_moved(const Plan& plan, const Kernel& kernel, OptionalSizes sizes) {
  std::map<BufferId, double> elements;
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    const Expr& expr = kernel.body[id];
    if (expr.kind == Expr::Kind::Load)
      elements[expr.buffer] += points_of(kernel, sizes, kernel.body.variables(expr.index));
  }
  for (const Store& store : kernel.stores) {
    elements[store.buffer] += points_of(kernel, sizes, kernel.body.variables(store.index));
  }
  std::size_t bytes = 0;
  for (const auto& [id, count] : elements) {
    const Buffer& buffer = plan.buffers[id];
    const double touched = std::min(count, amount_of(buffer.element_count, sizes));
    bytes += static_cast<std::size_t>(touched) * size_of(buffer.dtype);
  }
  return bytes;
}

/// Those of the kernel's own algorithm, as opposed to its scalar program.
double algorithm_flops(const Kernel& kernel, OptionalSizes sizes) {
  const auto extent = [&](Variable variable) { return amount_of(kernel.extents[variable], sizes); };
  const double rows = extent(kBatch) * extent(kRow);
  if (kernel.is<Contraction>()) return 2 * rows * extent(kColumn) * extent(kDepth);
  if (kernel.is<Attention>()) return 2 * rows * extent(kKey) * (extent(kDepth) + extent(kColumn));
  const bool folds_floats =
      kernel.is<Scan, Accumulate>() && is_float(kernel.body[kernel.stores.front().value].dtype);
  return folds_floats ? rows * extent(kColumn) : 0;
}

double flops_of(const Kernel& kernel, OptionalSizes sizes) {
  double flops = algorithm_flops(kernel, sizes);
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    const Expr& expr = kernel.body[id];
    if (!is_float(expr.dtype)) continue;
    const std::uint32_t variables = kernel.body.variables(id);
    if (expr.kind == Expr::Kind::Apply) flops += points_of(kernel, sizes, variables);
    if (expr.kind == Expr::Kind::Reduce) flops += points_of(kernel, sizes, variables | 1U << kColumn);
  }
  return flops;
}

}  // namespace

Work work_of(const Plan& plan, const Kernel& kernel, OptionalSizes sizes) {
  return {bytes_moved(plan, kernel, sizes), flops_of(kernel, sizes)};
}

}  // namespace ingot::schedule
