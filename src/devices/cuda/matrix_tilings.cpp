// Ranks tile shapes for a product by a rough model, so that the tuner need only try a few.
#include <algorithm>
#include <array>
#include <map>

#include "core/switches.h"
#include "devices/cuda/tensor_cores.h"

namespace ingot::cuda {
namespace {

using Kernels = std::span<const schedule::Kernel* const>;

constexpr std::size_t kMostVariants = 18;
constexpr int kMostStages = 16;

// rows, columns, then the warps along rows, columns and depth
constexpr auto kWarpTiles = std::to_array<MatrixTiling>({
    {16, 16, 1, 1, 4, false},
    {16, 32, 1, 1, 4, false},
    {32, 16, 1, 1, 4, false},
    {16, 64, 1, 2, 2, false},
    {32, 32, 1, 1, 4, false},
    {32, 32, 2, 2, 1, false},
    {32, 64, 1, 2, 4, false},
    {64, 32, 2, 1, 4, false},
    {64, 16, 4, 1, 1, false},
    {64, 64, 2, 2, 2, false},
    {128, 32, 4, 1, 1, false},
});
constexpr auto kLargeWarpTiles = std::to_array<MatrixTiling>({
    {64, 64, 2, 2, 1, false},
    {128, 64, 2, 2, 1, false},
    {64, 128, 2, 2, 1, false},
    {128, 128, 2, 4, 1, false},
});
constexpr auto kWarpgroupTiles = std::to_array<MatrixTiling>({
    {64, 24, 4, 1, 1, true},   {64, 32, 4, 1, 1, true},    {64, 48, 4, 1, 1, true},
    {64, 48, 4, 2, 1, true},   {64, 64, 4, 1, 1, true},    {64, 64, 4, 2, 1, true},
    {64, 72, 4, 3, 1, true},   {64, 96, 4, 2, 1, true},    {64, 96, 4, 4, 1, true},
    {64, 128, 4, 1, 1, true},  {64, 128, 4, 2, 1, true},   {128, 32, 8, 1, 1, true},
    {128, 48, 8, 1, 1, true},  {128, 64, 8, 1, 1, true},   {128, 64, 8, 2, 1, true},
    {128, 96, 8, 1, 1, true},  {128, 96, 8, 2, 1, true},   {128, 128, 8, 1, 1, true},
    {128, 128, 8, 2, 1, true}, {128, 256, 8, 1, 1, true},  {128, 256, 8, 2, 1, true},
    {256, 64, 16, 1, 1, true}, {256, 128, 16, 1, 1, true},
});

class Ranking {
 public:
  Ranking(const codegen::Context& context, Kernels kernels) : context_(context), kernels_(kernels) {
    for (const schedule::Kernel* kernel : kernels) steps_ = std::max(steps_, depth_steps(*kernel));
  }

  /// Adds `tiling` with as many stages as suit it.
  void consider(MatrixTiling tiling) {
    const int64_t steps = ceil_div(steps_, tiling.splits);
    const int64_t processors = context_.device.processor_count;
    if (tiling.splits > 1 && (steps < 2 || blocks(tiling) > 2 * processors)) return;
    // A share of the shared memory leaves room for other workgroups, of this kernel or the next.
    int previous_stages = 0;
    for (const int sharers : {3, 2, 1}) {
      const bool is_huge = tiling.rows * tiling.columns > 128 * 128;
      if (sharers == 3 && blocks(tiling) <= 2 * processors) continue;
      if (sharers == 1 && blocks(tiling) > processors && !is_huge && previous_stages > 0) continue;
      const int64_t budget = context_.device.shared_memory_bytes / sharers - 1024;
      tiling.stages = static_cast<int>(std::min<int64_t>(steps, kMostStages));
      while (tiling.stages > 3 && tiling.shared_bytes(steps) > budget) --tiling.stages;
      if (tiling.shared_bytes(steps) > budget || tiling.stages == previous_stages) continue;
      previous_stages = tiling.stages;
      ranked_.emplace_back(cycles(tiling), tiling);
    }
  }

  std::vector<codegen::Variant> best() {
    std::stable_sort(ranked_.begin(), ranked_.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    std::vector<codegen::Variant> variants;
    std::map<std::array<int, 3>, int> taken;
    for (const auto& entry : ranked_) {
      const MatrixTiling& tiling = entry.second;
      // Near twins would crowd out tilings on which the model errs the other way.
      const bool prunes = !is_disabled("pruning");
      if (prunes && ++taken[{tiling.rows, tiling.columns, tiling.splits}] > 2) continue;
      if (variants.size() == (prunes ? kMostVariants : 64) ||
          entry.first > (prunes ? 2 : 3) * ranked_[0].first)
        break;
      variants.push_back(
          {fmt::format("{} {}x{}, {}x{}x{} warps, {} splits, {} stages",
                       tiling.on_warpgroups ? "wgmma" : "mma", tiling.rows, tiling.columns, tiling.row_warps,
                       tiling.column_warps, tiling.depth_warps, tiling.splits, tiling.stages),
           tiling.threads(),
           [tiling](codegen::Emitter& emitter) { return write_matrix_product(emitter, tiling); },
           tiling.splits, std::min(2, residents(tiling))});
    }
    return variants;
  }

 private:
  int64_t blocks(const MatrixTiling& tiling) const {
    int64_t tiles = 0;
    for (const schedule::Kernel* kernel : kernels_) {
      tiles += context_.typical(*kernel, schedule::kBatch) *
               ceil_div(context_.typical(*kernel, schedule::kRow), tiling.rows) *
               ceil_div(context_.typical(*kernel, schedule::kColumn), tiling.columns);
    }
    return tiles * tiling.splits;
  }

  int residents(const MatrixTiling& tiling) const {
    constexpr int kRegisters = 64 << 10;
    const int registers = tiling.rows * tiling.columns * tiling.depth_warps +
                          (tiling.on_warpgroups ? 64 : 96) * tiling.threads();
    const int64_t by_memory =
        context_.device.shared_memory_bytes / (tiling.shared_bytes(ceil_div(steps_, tiling.splits)) + 1024);
    return std::max(1, std::min(kRegisters / registers, static_cast<int>(by_memory)));
  }

  /// A step is bound by latency, by the cache's bandwidth to one multiprocessor or to all, or by arithmetic.
  /// The numbers are fitted to the tuner's measurements on an H100.
  double cycles(const MatrixTiling& tiling) const {
    const auto count = static_cast<double>(blocks(tiling));
    const auto steps = static_cast<double>(ceil_div(steps_, tiling.splits));
    const int processors = context_.device.processor_count;
    const auto load = static_cast<double>(ceil_div(blocks(tiling), processors));
    const auto waves = static_cast<double>(ceil_div(blocks(tiling), int64_t{processors} * residents(tiling)));
    // The columns are mostly weights, which come from further away.
    const double bytes = (0.9 * tiling.rows + 1.1 * tiling.columns) * 128;
    const double area = tiling.rows * tiling.columns;
    const double step = std::max({waves * std::max(tiling.on_warpgroups ? 195 : 240,
                                                   1900 / tiling.ahead(ceil_div(steps_, tiling.splits))),
                                  load * bytes / 64, count * bytes / (45.0 * processors),
                                  load * area / (tiling.on_warpgroups ? 56 : 30)});
    const double finish = load * area *
                          (0.1 / tiling.splits + (tiling.splits > 1 ? 0.2 : 0.05) * tiling.depth_warps +
                           1.0 / tiling.threads());
    return steps * step + finish + waves * (tiling.splits > 1 ? 1500 : 1200) + 800 * (tiling.splits - 1);
  }

  const codegen::Context& context_;
  Kernels kernels_;
  int64_t steps_ = 1;
  std::vector<std::pair<double, MatrixTiling>> ranked_;
};

}  // namespace

std::vector<codegen::Variant> matrix_product_variants(const codegen::Context& context, const Target& target,
                                                      Kernels kernels) {
  const bool on_warpgroups = target.has_warpgroup_mma && is_half(kernels[0]->body[kernels[0]->left].dtype);
  Ranking ranking(context, kernels);
  using Tiles = std::span<const MatrixTiling>;
  for (const Tiles tiles :
       {Tiles(kWarpTiles), on_warpgroups ? Tiles(kWarpgroupTiles) : Tiles(kLargeWarpTiles)}) {
    for (MatrixTiling tiling : tiles) {
      for (; tiling.splits <= (target.has_clusters ? 8 : 1); tiling.splits *= 2) ranking.consider(tiling);
    }
  }
  return ranking.best();
}

}  // namespace ingot::cuda
