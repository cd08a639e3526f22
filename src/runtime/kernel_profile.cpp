#include "runtime/kernel_profile.h"

#include <algorithm>
#include <map>

namespace ingot::runtime {
namespace {

using schedule::Expr;
using schedule::Kernel;
using schedule::KernelKind;

const char* kind_name(KernelKind kind) {
  switch (kind) {
    case KernelKind::Map: return "map";
    case KernelKind::Reduce: return "reduce";
    case KernelKind::Contraction: return "contraction";
    case KernelKind::Attention: return "attention";
    case KernelKind::Scan: return "scan";
    case KernelKind::Sort: return "sort";
    case KernelKind::Accumulate: return "accumulate";
  }
  return "";
}

/// How many values the loop variables in this mask take together.
double points_of(const Kernel& kernel, std::uint32_t variables) {
  double points = 1;
  for (int variable = 0; variable < schedule::kVariableCount; ++variable) {
    if ((variables >> variable & 1) != 0) points *= static_cast<double>(kernel.extents[variable]);
  }
  return points;
}

/// An access touches no more elements than it has points, which is what keeps an embedding's table out of it.
std::size_t bytes_moved(const schedule::Plan& plan, const Kernel& kernel) {
  std::map<schedule::BufferId, double> elements;
  for (schedule::ExprId id = 0; id < kernel.body.size(); ++id) {
    const Expr& expr = kernel.body[id];
    if (expr.kind == Expr::Kind::Load)
      elements[expr.buffer] += points_of(kernel, kernel.body.variables(expr.index));
  }
  for (const schedule::Store& store : kernel.stores) {
    elements[store.buffer] += points_of(kernel, kernel.body.variables(store.index));
  }
  std::size_t bytes = 0;
  for (const auto& [id, count] : elements) {
    const schedule::Buffer& buffer = plan.buffers[id];
    const double touched = std::min(count, static_cast<double>(buffer.element_count));
    bytes += static_cast<std::size_t>(touched) * size_of(buffer.dtype);
  }
  return bytes;
}

/// Those of the kernel's own algorithm, as opposed to its scalar program.
double algorithm_flops(const Kernel& kernel) {
  const auto extent = [&](schedule::Variable variable) {
    return static_cast<double>(kernel.extents[variable]);
  };
  const double rows = extent(schedule::kBatch) * extent(schedule::kRow);
  switch (kernel.kind) {
    case KernelKind::Contraction: return 2 * rows * extent(schedule::kColumn) * extent(schedule::kDepth);
    case KernelKind::Attention:
      return 2 * rows * extent(schedule::kKey) * (extent(schedule::kDepth) + extent(schedule::kColumn));
    case KernelKind::Scan:
    case KernelKind::Accumulate:
      return is_float(kernel.body[kernel.stores.front().value].dtype) ? rows * extent(schedule::kColumn) : 0;
    default: return 0;
  }
}

double flops_of(const Kernel& kernel) {
  double flops = algorithm_flops(kernel);
  for (schedule::ExprId id = 0; id < kernel.body.size(); ++id) {
    const Expr& expr = kernel.body[id];
    if (!is_float(expr.dtype)) continue;
    const std::uint32_t variables = kernel.body.variables(id);
    if (expr.kind == Expr::Kind::Apply) flops += points_of(kernel, variables);
    if (expr.kind == Expr::Kind::Reduce) flops += points_of(kernel, variables | 1U << schedule::kColumn);
  }
  return flops;
}

}  // namespace

KernelProfile describe_kernel(const schedule::Plan& plan, const Kernel& kernel) {
  KernelProfile profile;
  profile.kind = kind_name(kernel.kind);
  profile.extents.assign(kernel.extents.begin(), kernel.extents.end());
  for (const int origin : kernel.origins) {
    if (origin >= 0) profile.origins.push_back(plan.origins[origin]);
  }
  profile.bytes = bytes_moved(plan, kernel);
  profile.flops = flops_of(kernel);
  return profile;
}

}  // namespace ingot::runtime
