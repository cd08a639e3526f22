// Tilings for products whose tiles pass through registers.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "gpu/writers/tiled_product.h"

namespace ingot::gpu {
namespace {

// rows, columns, then the workers along rows, columns and depth
constexpr auto kThreadTilings = std::to_array<ProductTiling>({
    {128, 128, 16, 16, 1},
    {128, 64, 16, 16, 1},
    {64, 64, 16, 16, 1},
    {64, 64, 8, 8, 4},
    {128, 32, 32, 8, 1},
    {64, 32, 8, 8, 4},
    {32, 64, 8, 16, 2},
    {64, 16, 16, 4, 4},
    {32, 32, 8, 8, 4},
    {16, 32, 4, 8, 8},
    {16, 16, 4, 4, 16},
});
constexpr auto kSubgroupTilings = std::to_array<ProductTiling>({
    {128, 256, 2, 4, 1},
    {128, 128, 2, 4, 1},
    {128, 64, 2, 2, 1},
    {128, 64, 4, 2, 1},
    {64, 128, 2, 4, 1},
    {128, 32, 4, 1, 1},
    {64, 64, 2, 2, 1},
    {64, 64, 2, 2, 2},
    {64, 32, 2, 1, 4},
    {32, 64, 1, 2, 4},
    {64, 16, 4, 1, 1},
    {32, 32, 2, 2, 1},
    {32, 32, 2, 2, 2},
    {32, 32, 1, 1, 8},
    {32, 16, 2, 1, 4},
    {16, 32, 1, 2, 4},
    {16, 16, 1, 1, 8},
});

/// Fits tilings to one kernel, and estimates their times roughly.
class TilingFitter {
 public:
  TilingFitter(const Context& context, const schedule::Kernel& kernel, Engine engine)
      : context_(context),
        dtype_(kernel.body[kernel.as<schedule::Contraction>().left].dtype),
        engine_(engine) {
    for (const auto variable : {kBatch, kRow, kColumn, kDepth})
      extents_[variable] = kernel.extents[variable].typical();
  }

  std::optional<ProductTiling> fit(ProductTiling tiling) const {
    constexpr int64_t kMostBytesInFlight = 128;  // for each thread
    constexpr int kAreaThatFillsRegisters = 128 * 128;
    const bool on_threads = engine_ == Engine::Threads;
    const int least_rows = tiling.row_workers * (on_threads ? 1 : context_.target.matrices->rows);
    tiling.engine = engine_;
    tiling.depth = std::max((on_threads ? 4 : context_.target.matrices->depth) * tiling.depth_workers, 8);
    const int64_t threads = layout_of(tiling).threads;
    if (threads > context_.device().max_workgroup_size) return std::nullopt;

    // A step takes at least the latency of memory, so a few tiles should take few steps. Many tiles hide each
    // other's waits if they are small enough to share a processor.
    const bool is_crowded = tiles(tiling) > 2 * int64_t{context_.device().processor_count} &&
                            tiling.rows * tiling.columns < kAreaThatFillsRegisters;
    const int room = context_.device().shared_memory_bytes / kChunkBytes;
    const int budget = std::min(room, (is_crowded ? 24 << 10 : 48 << 10) / kChunkBytes);
    while (tiling.depth < extents_[kDepth]) {
      ProductTiling deeper = tiling;
      deeper.depth *= 2;
      const ProductLayout layout = layout_of(deeper);
      if (layout.left.size() + layout.right.size() > budget ||
          step_bytes(deeper) > kMostBytesInFlight * threads)
        break;
      tiling = deeper;
    }
    const int pitch = layout_of(tiling).result_pitch;
    while (tiling.depth_workers * tiling.own_rows() * pitch > budget && tiling.own_rows() > least_rows)
      tiling.bands *= 2;
    return layout_of(tiling).size <= room ? std::optional(tiling) : std::nullopt;
  }

  /// A step is bound by latency, by the bandwidth of the cache or of shared memory, or by arithmetic.
  double cycles(const ProductTiling& tiling) const {
    const bool on_threads = engine_ == Engine::Threads;
    const double products_per_cycle = on_threads ? 100 : 1600;
    const int64_t load = ceil_div(tiles(tiling), context_.device().processor_count);
    const double area = tiling.rows * tiling.columns;
    const double sums = area * tiling.depth_workers;
    const double waves = static_cast<double>(ceil_div(load, sums > 16384 ? 1 : sums > 8192 ? 2 : 4));
    const double shared_bytes = (tiling.rows * tiling.column_workers + tiling.columns * tiling.row_workers) *
                                tiling.depth * (on_threads ? 1.0 : 2.0);
    const double work = std::max(area * tiling.depth / products_per_cycle, shared_bytes / 128) +
                        static_cast<double>(step_bytes(tiling)) / 48;
    const auto steps = static_cast<double>(ceil_div(extents_[kDepth], tiling.depth));
    const double finish = area * (0.06 + 0.05 * tiling.depth_workers);
    return steps * std::max(waves * (700 + work / 2), static_cast<double>(load) * work) +
           static_cast<double>(load) * finish + waves * 1000;
  }

  ProductLayout layout_of(const ProductTiling& tiling) const { return {context_.target, tiling, dtype_, 1}; }

 private:
  int64_t tiles(const ProductTiling& tiling) const {
    return extents_[kBatch] * ceil_div(extents_[kRow], tiling.rows) *
           ceil_div(extents_[kColumn], tiling.columns);
  }
  int64_t step_bytes(const ProductTiling& tiling) const {
    return int64_t{tiling.rows + tiling.columns} * tiling.depth * static_cast<int64_t>(size_of(dtype_));
  }

  const Context& context_;
  std::array<int64_t, schedule::kVariableCount> extents_{};
  DType dtype_;
  Engine engine_;
};

}  // namespace

std::vector<Variant> staged_product_variants(const Context& context, const schedule::Kernel& kernel,
                                             Engine engine) {
  using Tilings = std::span<const ProductTiling>;
  const bool on_threads = engine == Engine::Threads;
  const TilingFitter fitter(context, kernel, engine);
  std::multimap<double, ProductTiling> ranked;
  for (const ProductTiling& candidate : on_threads ? Tilings(kThreadTilings) : Tilings(kSubgroupTilings)) {
    if (const std::optional<ProductTiling> tiling = fitter.fit(candidate))
      ranked.emplace(fitter.cycles(*tiling), *tiling);
  }
  std::vector<Variant> variants;
  for (const auto& entry : ranked) {
    if (variants.size() == (on_threads ? 5 : 8)) break;
    const ProductTiling& tiling = entry.second;
    variants.push_back({fmt::format("{} {}x{}x{} on {}x{}x{}", on_threads ? "product" : "matrices",
                                    tiling.rows, tiling.columns, tiling.depth, tiling.row_workers,
                                    tiling.column_workers, tiling.depth_workers),
                        {fitter.layout_of(tiling).threads},
                        [tiling](Emitter& emitter) { return write_tiled_product(emitter, tiling); }});
  }
  return variants;
}

}  // namespace ingot::gpu
