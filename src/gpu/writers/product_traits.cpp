#include "gpu/writers/product_traits.h"

#include <algorithm>
#include <cmath>

#include "gpu/writers/streamed/boxes.h"
#include "schedule/work.h"

namespace ingot::gpu {
namespace {

using schedule::Expr;

double store_instructions(const schedule::Kernel& kernel) {
  constexpr double kOfFunction = 8;
  const std::vector<bool> used = kernel.body.reachable(kernel.store_roots());
  double count = 0;
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    const Expr& expr = kernel.body[id];
    if (!used[id] || (kernel.body.variables(id) >> kRow & 1U) == 0) continue;
    const bool is_function =
        expr.kind == Expr::Kind::Apply && expr.op >= ir::ElementOp::Sqrt && expr.op <= ir::ElementOp::Atan2;
    count += is_function ? kOfFunction : 1;
  }
  return count;
}

bool has_unaligned_results(const schedule::Kernel& kernel) {
  constexpr int64_t kLeastVector = 4;
  return std::any_of(kernel.stores.begin(), kernel.stores.end(), [](const schedule::Store& store) {
    const std::optional<Size> stride = store.index.stride_of(kRow);
    return stride && stride->typical() > kLeastVector && stride->typical() % kLeastVector != 0;
  });
}

}  // namespace

std::vector<ProductTraits> traits_of(const Context& context, KernelList kernels) {
  std::vector<ProductTraits> products;
  for (const schedule::Kernel* kernel : kernels) {
    const auto [left, right, reads_bytes] = kernel->as<schedule::Contraction>();
    const auto& extents = kernel->extents;
    products.push_back(
        {extents[kBatch].typical(), extents[kRow].typical(), extents[kColumn].typical(),
         extents[kDepth].typical(), Boxes::of(*kernel, {left, kRow, kDepth}, {1}).has_value(),
         Boxes::of(*kernel, {right, kColumn, kDepth}, {8, true}).has_value(),
         kernel->body[left].kind != Expr::Kind::Load || kernel->body[right].kind != Expr::Kind::Load,
         has_unaligned_results(*kernel), store_instructions(*kernel),
         static_cast<double>(work_of(context.plan, *kernel).bytes)});
  }
  return products;
}

double bytes_of(std::span<const ProductTraits> products) {
  double bytes = 0;
  for (const ProductTraits& product : products) bytes += product.bytes;
  return bytes;
}

double soft_maximum(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

}  // namespace ingot::gpu
