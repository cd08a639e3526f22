// Tilings for products on matrix units that async copies feed.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "core/switches.h"
#include "gpu/writers/product_traits.h"
#include "gpu/writers/tiled_product.h"

namespace ingot::gpu {
namespace {

constexpr int kMostStages = 16;
/// Of a tile's row, which is what one step takes of the depth.
constexpr int kStepBytes = 128;

// rows, columns, then the subgroups along rows, columns and depth
constexpr auto kSmallTiles = std::to_array<ProductTiling>({
    {16, 16, 1, 1, 4},
    {16, 32, 1, 1, 4},
    {32, 16, 1, 1, 4},
    {16, 64, 1, 2, 2},
    {32, 32, 1, 1, 4},
    {32, 32, 2, 2, 1},
    {32, 64, 1, 2, 4},
    {64, 32, 2, 1, 4},
    {64, 16, 4, 1, 1},
    {64, 64, 2, 2, 2},
    {128, 32, 4, 1, 1},
});
constexpr auto kLargeTiles = std::to_array<ProductTiling>({
    {64, 64, 2, 2, 1},
    {128, 64, 2, 2, 1},
    {64, 128, 2, 2, 1},
    {128, 128, 2, 4, 1},
});
constexpr auto kWarpgroupTiles = std::to_array<ProductTiling>({
    {64, 24, 4, 1, 1},   {64, 32, 4, 1, 1},   {64, 48, 4, 1, 1},    {64, 48, 4, 2, 1},   {64, 64, 4, 1, 1},
    {64, 64, 4, 2, 1},   {64, 72, 4, 3, 1},   {64, 96, 4, 2, 1},    {64, 96, 4, 4, 1},   {64, 128, 4, 1, 1},
    {64, 128, 4, 2, 1},  {128, 32, 8, 1, 1},  {128, 48, 8, 1, 1},   {128, 64, 8, 1, 1},  {128, 64, 8, 2, 1},
    {128, 96, 8, 1, 1},  {128, 96, 8, 2, 1},  {128, 128, 8, 1, 1},  {128, 128, 8, 2, 1}, {128, 256, 8, 1, 1},
    {128, 256, 8, 2, 1}, {256, 64, 16, 1, 1}, {256, 128, 16, 1, 1},
});

class Ranking {
 public:
  Ranking(const Context& context, KernelList kernels)
      : context_(context),
        kernels_(kernels),
        products_(traits_of(context, kernels)),
        dtype_(kernels[0]->body[kernels[0]->operands()[0]].dtype) {
    for (const schedule::Kernel* kernel : kernels)
      steps_ = std::max(steps_, ceil_div(kernel->extents[kDepth].highest(), step_depth()));
  }

  DType dtype() const { return dtype_; }

  /// Adds `tiling` with as many stages as suit it.
  void consider(ProductTiling tiling) {
    tiling.depth = step_depth();
    const int64_t steps = ceil_div(steps_, tiling.splits);
    const int64_t processors = context_.device().processor_count;
    if (tiling.splits > 1 && (steps < 2 || workgroups(tiling) > 2 * processors)) return;
    // A share of the shared memory leaves room for other workgroups, of this kernel or the next.
    int previous_stages = 0;
    for (const int sharers : {3, 2, 1}) {
      const bool is_huge = tiling.rows * tiling.columns > 128 * 128;
      if (tiling.is_in_parts && previous_stages > 0) continue;
      if (sharers == 3 && workgroups(tiling) <= 2 * processors) continue;
      if (sharers == 1 && workgroups(tiling) > processors && !is_huge && previous_stages > 0) continue;
      const int64_t budget = context_.device().shared_memory_bytes / sharers - 1024;
      tiling.stages = static_cast<int>(std::min<int64_t>(steps, kMostStages));
      while (tiling.stages > 3 && shared_bytes(tiling) > budget) --tiling.stages;
      if (shared_bytes(tiling) > budget || tiling.stages == previous_stages) continue;
      previous_stages = tiling.stages;
      ranked_.emplace_back(cycles(tiling), tiling);
    }
  }

  std::vector<Variant> variants() {
    std::stable_sort(ranked_.begin(), ranked_.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    std::vector<Variant> variants;
    std::map<std::array<int, 3>, int> taken;
    for (const auto& entry : ranked_) {
      const ProductTiling& tiling = entry.second;
      // Near twins would crowd out tilings on which the model errs the other way.
      if (!is_disabled("pruning") && ++taken[{tiling.rows, tiling.columns, tiling.splits}] > 2) continue;
      variants.push_back({fmt::format("{} {}x{}, {}x{}x{} warps, {} splits, {} stages",
                                      on_warpgroups(tiling) ? "wgmma"
                                      : tiling.is_in_parts  ? "mma in parts"
                                                            : "mma",
                                      tiling.rows, tiling.columns, tiling.row_workers, tiling.column_workers,
                                      tiling.depth_workers, tiling.splits, tiling.stages),
                          {layout_of(tiling).threads, tiling.splits, std::min(2, residents(tiling))},
                          [tiling](Emitter& emitter) { return write_tiled_product(emitter, tiling); },
                          entry.first});
    }
    return variants;
  }

 private:
  static bool on_warpgroups(const ProductTiling& tiling) { return tiling.engine == Engine::Warpgroups; }
  int step_depth() const { return kStepBytes / static_cast<int>(size_of(dtype_)); }
  ProductLayout layout_of(const ProductTiling& tiling) const {
    return {context_.target, tiling, dtype_, ceil_div(steps_, tiling.splits)};
  }
  int64_t shared_bytes(const ProductTiling& tiling) const {
    return int64_t{layout_of(tiling).size} * kChunkBytes;
  }

  int64_t workgroups(const ProductTiling& tiling) const {
    int64_t tiles = 0;
    for (const schedule::Kernel* kernel : kernels_) {
      tiles += kernel->extents[kBatch].typical() * ceil_div(kernel->extents[kRow].typical(), tiling.rows) *
               ceil_div(kernel->extents[kColumn].typical(), tiling.columns);
    }
    return tiles * tiling.splits;
  }

  int residents(const ProductTiling& tiling) const {
    constexpr int kRegisters = 64 << 10;
    const int registers = tiling.rows * tiling.columns * tiling.depth_workers + (on_warpgroups(tiling) ? 64
                                                                                 : tiling.is_in_parts  ? 128
                                                                                                       : 96) *
                                                                                    layout_of(tiling).threads;
    const int64_t by_memory = context_.device().shared_memory_bytes / (shared_bytes(tiling) + 1024);
    return std::max(1, std::min(kRegisters / registers, static_cast<int>(by_memory)));
  }

  /// A step is bound by latency, by the cache's bandwidth to one multiprocessor or to all, or by arithmetic.
  double cycles(const ProductTiling& tiling) const {
    const ProductLayout layout = layout_of(tiling);
    const ProductTraits& product = products_.front();
    const bool is_split = tiling.splits > 1;
    const int64_t steps = ceil_div(steps_, tiling.splits);
    // Wide clusters do not fit on the last few processors of each group.
    const int processors = context_.device().processor_count;
    const int64_t usable = tiling.splits > 2 ? processors - processors / 11 : processors;
    const auto count = static_cast<double>(workgroups(tiling));
    const auto load = static_cast<double>(ceil_div(workgroups(tiling), usable));
    const auto waves = static_cast<double>(ceil_div(workgroups(tiling), usable * residents(tiling)));
    // The columns are mostly weights, which come from further away.
    const double bytes =
        (0.9 * static_cast<double>(std::min<int64_t>(tiling.rows, product.rows)) + 1.1 * tiling.columns) *
        kStepBytes;
    const double area = tiling.rows * tiling.columns;
    // Each subgroup splits all the floats that it loads.
    const double arithmetic =
        tiling.is_in_parts
            ? area / 8 + 6.0 * (tiling.rows * tiling.column_workers + tiling.columns * tiling.row_workers)
            : area / 23;
    const double issuing = (on_warpgroups(tiling) ? 0.8 : 187.0) * (tiling.rows + tiling.columns) +
                           (product.has_left_boxes ? 0 : 35.0 * tiling.rows);
    const double step =
        soft_maximum({waves * (on_warpgroups(tiling) ? 188 : 50),
                      steps > layout.ring.ahead ? waves * 910 / layout.ring.ahead : 0, load * bytes / 72,
                      count * bytes / (51.0 * processors), load * arithmetic}) +
        waves * issuing / layout.threads;
    const double storing =
        load * area *
            (0.0063 * (1 + product.store_instructions) / tiling.splits +
             (is_split ? 0.226 : 0.04) * tiling.depth_workers) +
        waves * area / tiling.splits / layout.threads * (0.37 + 0.03 * product.store_instructions);
    const double each_wave =
        570 + (is_split ? 380 : 0) + (std::has_single_bit<unsigned>(tiling.columns) ? 0 : 550);
    const bool leaves_room = 2 * shared_bytes(tiling) <= context_.device().shared_memory_bytes;
    // Threads wait for the loads of an operand that they compute, unless all its steps fit in the ring at
    // once.
    const double refilling = product.computes_operand && steps > tiling.stages ? 2500 : 0;
    const double working = static_cast<double>(steps) * step + storing + waves * each_wave + refilling +
                           330.0 * (tiling.splits - 1) + (leaves_room ? 0 : 200);
    return soft_maximum({working, bytes_of(products_) / 1630}) + 1700;
  }

  const Context& context_;
  KernelList kernels_;
  std::vector<ProductTraits> products_;
  DType dtype_;
  int64_t steps_ = 1;
  std::vector<std::pair<double, ProductTiling>> ranked_;
};

}  // namespace

std::vector<Variant> async_product_variants(const Context& context, KernelList kernels, bool is_in_parts) {
  Ranking ranking(context, kernels);
  const auto consider = [&](std::span<const ProductTiling> tiles, Engine engine) {
    for (ProductTiling tiling : tiles) {
      tiling.engine = engine;
      tiling.is_in_parts = is_in_parts;
      for (; tiling.splits <= context.target.largest_cluster; tiling.splits *= 2) ranking.consider(tiling);
    }
  };
  consider(kSmallTiles, Engine::Subgroups);
  if (context.target.has_warpgroup_products && is_half(ranking.dtype())) {
    consider(kWarpgroupTiles, Engine::Warpgroups);
  } else {
    consider(kLargeTiles, Engine::Subgroups);
  }
  return ranking.variants();
}

}  // namespace ingot::gpu
