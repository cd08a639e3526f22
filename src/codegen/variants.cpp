#include "codegen/variants.h"

#include <algorithm>

#include "codegen/kernels.h"

namespace ingot::codegen {
namespace {

void add_row_variants(const Context& context, const schedule::Kernel& kernel, int threads,
                      std::vector<Variant>& variants) {
  const std::vector<RowTiling> tilings = row_tilings(context, kernel, threads);
  for (std::size_t rank = 0; rank < tilings.size(); ++rank) {
    const RowTiling& tiling = tilings[rank];
    const auto write = [threads, rank](Emitter& emitter) {
      const std::vector<RowTiling> own = row_tilings(emitter.context(), emitter.kernel(), threads);
      return write_rows(emitter, own[std::min(rank, own.size() - 1)]);
    };
    variants.push_back(
        {fmt::format("rows {}x{}, {} lanes of {}", tiling.rows, tiling.columns, tiling.lanes, threads),
         threads, write, 1, tiling.residents});
  }
}

}  // namespace

std::vector<Variant> portable_variants(const Context& context, const schedule::Kernel& kernel) {
  const int usual_threads = std::min(256, context.device.max_workgroup_size);
  std::vector<Variant> variants;
  switch (kernel.kind) {
    case schedule::KernelKind::Map: add_row_variants(context, kernel, usual_threads, variants); break;
    case schedule::KernelKind::Reduce: {
      // Quantised products hold many registers, so smaller workgroups fill the device more evenly.
      const bool prefers_small = quantized_product_count(kernel.body) > 0;
      add_row_variants(context, kernel, usual_threads / (prefers_small ? 2 : 1), variants);
      add_row_variants(context, kernel, usual_threads / (prefers_small ? 1 : 2), variants);
      break;
    }
    case schedule::KernelKind::Contraction: return register_product_variants(context, kernel);
    case schedule::KernelKind::Attention: return query_attention_variants(context, kernel);
    default:
      variants.push_back({"ordered", usual_threads, [usual_threads](Emitter& emitter) {
                            return write_ordered(emitter, usual_threads);
                          }});
  }
  return variants;
}

}  // namespace ingot::codegen
