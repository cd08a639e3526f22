#include "gpu/writers/variants.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/overloaded.h"
#include "core/switches.h"
#include "gpu/writers/attention.h"
#include "gpu/writers/ordered.h"
#include "gpu/writers/rows.h"
#include "gpu/writers/streamed/product.h"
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
      const auto write = [threads, rank, tiling, first = &kernel](Emitter& emitter) {
        if (&emitter.kernel() == first) return write_rows(emitter, tiling);
        const std::vector<RowTiling> own = row_tilings(emitter.context(), emitter.kernel(), threads);
        return write_rows(emitter, own[std::min(rank, own.size() - 1)]);
      };
      variants.push_back(
          {fmt::format("rows {}x{}, {} lanes of {}{}", tiling.rows, tiling.columns, tiling.lanes, threads,
                       tiling.strip.length > 1 ? fmt::format(", strips of {}", tiling.strip.length) : ""),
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

/// The likeliest by their estimates, so that the tuner need only try a few.
std::vector<Variant> likeliest(std::vector<Variant> variants, const std::vector<Variant>& others = {}) {
  variants.insert(variants.end(), others.begin(), others.end());
  std::stable_sort(variants.begin(), variants.end(),
                   [](const Variant& a, const Variant& b) { return a.cycles < b.cycles; });
  if (variants.empty() || is_disabled("thresholds")) return variants;
  // The estimates are better for long kernels.
  constexpr double kLongCycles = 40000;
  const bool prunes = !is_disabled("pruning");
  const double least = variants[0].cycles;
  std::erase_if(variants,
                [&](const Variant& variant) { return variant.cycles > (prunes ? 1.6 : 3) * least; });
  variants.resize(std::min<std::size_t>(variants.size(), !prunes ? 64 : least > kLongCycles ? 8 : 16));
  return variants;
}

/// Smaller float32 products take as long as their latency, and stay exact to the last bit of each term.
bool is_worth_splitting(KernelList kernels) {
  constexpr double kLeastTerms = 1 << 26;
  double terms = 1;
  for (const Size extent : kernels[0]->extents) terms *= static_cast<double>(extent.typical());
  return !is_disabled("split_floats") && (terms >= kLeastTerms || is_disabled("thresholds"));
}

std::vector<Variant> sort_variants(const Context& context, const schedule::Kernel& kernel) {
  std::vector<Variant> variants = counting_sort_variants(context, kernel);
  if (kernel.as<schedule::Sort>().digit) return variants;
  const std::vector<Variant> merging = merge_sort_variants(context, kernel);
  variants.insert(variants.end(), merging.begin(), merging.end());
  return variants;
}

}  // namespace

std::vector<Variant> matrix_variants(const Context& context, KernelList kernels, bool allow_tf32) {
  const schedule::Kernel& kernel = *kernels[0];
  if (!context.target.matrices || !kernel.is<schedule::Contraction, schedule::Attention>()) return {};
  const MatrixUnits& units = *context.target.matrices;
  const DType dtype = kernel.body[kernel.operands()[0]].dtype;
  if (kernel.is<schedule::Attention>()) {
    if (kernel.extents[kRow].typical() <= ir::kMostUntiledRows) return {};
    if (dtype == DType::Float32 && context.device().has_tiled_float32_attention)
      return tiled_attention_variants(context, kernel);
    if (!multiplies(units, dtype, false)) return {};
    std::vector<Variant> variants = streamed_attention_variants(context, kernel);
    std::vector<Variant> tiled = tiled_attention_variants(context, kernel);
    if (!variants.empty() && tiled.size() > 2) tiled.resize(2);
    variants.insert(variants.end(), tiled.begin(), tiled.end());
    return variants;
  }
  if (!multiplies(units, dtype, allow_tf32)) {
    const bool splits = dtype == DType::Float32 && units.has_fast_tf32 && is_worth_splitting(kernels);
    return splits ? likeliest(async_product_variants(context, kernels, true)) : std::vector<Variant>{};
  }
  if (!context.target.has_async_copies) return staged_product_variants(context, kernel, Engine::Subgroups);
  return likeliest(async_product_variants(context, kernels, false),
                   streamed_product_variants(context, kernels));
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
                   // Smaller workgroups fill the device more evenly, where each holds many registers or there
                   // are many.
                   const bool has_many =
                       kernel.extents[kRow].typical() * kernel.extents[kColumn].typical() >= 1 << 20;
                   return kernel.quantization.products.empty() && !has_many
                              ? row_variants(context, kernel, {threads, threads / 2})
                              : row_variants(context, kernel, {threads / 2, threads});
                 },
                 [&](const schedule::Contraction&) {
                   return staged_product_variants(context, kernel, Engine::Threads);
                 },
                 [&](const schedule::Attention&) { return query_attention_variants(context, kernel); },
                 [&](const schedule::Scan&) { return only(write_scan); },
                 [&](const schedule::Sort&) { return sort_variants(context, kernel); },
                 [&](const schedule::Accumulate&) { return only(write_accumulate); }},
      kernel.algorithm);
}

}  // namespace ingot::gpu
