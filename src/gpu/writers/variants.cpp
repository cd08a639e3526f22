#include "gpu/writers/variants.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/overloaded.h"
#include "gpu/writers/attention.h"
#include "gpu/writers/ordered.h"
#include "gpu/writers/rows.h"
#include "gpu/writers/tiled_product.h"
#include "ir/traits.h"

namespace ingot::gpu {
namespace {

std::vector<Variant> row_variants(const Context& context, const schedule::Kernel& kernel,
                                  std::initializer_list<int> thread_counts) {
  std::vector<Variant> variants;
  for (const int threads : thread_counts) {
    const std::vector<RowTiling> tilings = row_tilings(context, kernel, threads);
    for (std::size_t rank = 0; rank < tilings.size(); ++rank) {
      const RowTiling& tiling = tilings[rank];
      const auto write = [threads, rank](Emitter& emitter) {
        const std::vector<RowTiling> own = row_tilings(emitter.context(), emitter.kernel(), threads);
        return write_rows(emitter, own[std::min(rank, own.size() - 1)]);
      };
      variants.push_back(
          {fmt::format("rows {}x{}, {} lanes of {}", tiling.rows, tiling.columns, tiling.lanes, threads),
           {.threads = threads, .residents = tiling.residents},
           write});
    }
  }
  return variants;
}

bool multiplies(const MatrixUnits& units, DType dtype, bool allow_tf32) {
  if (dtype == DType::Float32) return allow_tf32 && units.has_tf32;
  return dtype == DType::Float16 || (dtype == DType::BFloat16 && units.has_bfloat16);
}

}  // namespace

std::vector<Variant> matrix_variants(const Context& context, KernelList kernels, bool allow_tf32) {
  const schedule::Kernel& kernel = *kernels[0];
  if (!context.target.matrices || !kernel.is<schedule::Contraction, schedule::Attention>()) return {};
  const MatrixUnits& units = *context.target.matrices;
  const DType dtype = kernel.body[kernel.operands()[0]].dtype;
  if (kernel.is<schedule::Attention>()) {
    const bool is_tiled =
        multiplies(units, dtype, false) && kernel.extents[kRow].typical() > ir::kMostUntiledRows;
    return is_tiled ? tiled_attention_variants(context, kernel) : std::vector<Variant>{};
  }
  if (!multiplies(units, dtype, allow_tf32)) return {};
  return context.target.has_async_copies ? async_product_variants(context, kernels)
                                         : staged_product_variants(context, kernel, Engine::Subgroups);
}

std::vector<Variant> portable_variants(const Context& context, const schedule::Kernel& kernel) {
  const int threads = std::min(256, context.device().max_workgroup_size);
  const auto only = [&](Size (*write)(Emitter&, int)) {
    return std::vector<Variant>{
        {"ordered", {threads}, [=](Emitter& emitter) { return write(emitter, threads); }}};
  };
  return std::visit(
      Overloaded{[&](const schedule::Map&) { return row_variants(context, kernel, {threads}); },
                 [&](const schedule::Reduction&) {
                   // Quantised products hold many registers, so smaller workgroups fill the device more
                   // evenly.
                   return kernel.quantization.products.empty()
                              ? row_variants(context, kernel, {threads, threads / 2})
                              : row_variants(context, kernel, {threads / 2, threads});
                 },
                 [&](const schedule::Contraction&) {
                   return staged_product_variants(context, kernel, Engine::Threads);
                 },
                 [&](const schedule::Attention&) { return query_attention_variants(context, kernel); },
                 [&](const schedule::Scan&) { return only(write_scan); },
                 [&](const schedule::Sort&) { return only(write_sort); },
                 [&](const schedule::Accumulate&) { return only(write_accumulate); }},
      kernel.algorithm);
}

}  // namespace ingot::gpu
