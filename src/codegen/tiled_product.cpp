#include "codegen/tiled_product.h"

#include <algorithm>
#include <optional>

#include "codegen/epilogue.h"

namespace ingot::codegen {
namespace {

/// In uvec4.
int64_t operand_size(const ProductTiling& tiling, bool widens, DType dtype) {
  return StagedTile::Shape{tiling.rows + tiling.columns, tiling.depth, widens}.size(dtype);
}

int64_t result_size(const ProductTiling& tiling) {
  return int64_t{tiling.depth_workers} * tiling.band_rows() * tiling.result_pitch();
}

class TiledProductWriter {
 public:
  TiledProductWriter(Emitter& emitter, const Multiplier& multiplier, const ProductTiling& tiling)
      : emitter_(emitter),
        source_(emitter.source()),
        kernel_(emitter.kernel()),
        multiplier_(multiplier),
        tiling_(tiling),
        unit_(multiplier.unit()),
        threads_(unit_.threads * tiling.workers()),
        place_(place_tile(emitter, "block", tiling.rows, tiling.columns)),
        array_(source_.new_shared_array(
            "uvec4", 16,
            std::max(operand_size(tiling, unit_.widens, kernel_.body[kernel_.left].dtype),
                     result_size(tiling)))) {}

  int64_t write() {
    source_.line("await_inputs();");
    // What the stores read would otherwise be waited for at the very end, but it takes up registers.
    std::optional<Epilogue> whole;
    if (tiling_.bands == 1) whole.emplace(epilogue_of(0));
    if (whole && whole->rounds() <= 2) emitter_.start_loads(whole->roots());
    sum_over_depth();
    if (whole) {
      source_.line("const int band = 0;");
      finish(*whole);
    } else {
      emitter_.open(fmt::format("UNROLL for (int band = 0; band < {}; ++band)", tiling_.bands));
      Epilogue part = epilogue_of(emitter_.declare_index("band", tiling_.bands));
      finish(part);
      emitter_.close();
    }
    return place_.count;
  }

 private:
  /// Each round fetches the next tiles into registers, and multiplies the last ones while they arrive.
  void sum_over_depth() {
    StagedTile left(emitter_, threads_, {kernel_.left, schedule::kRow, schedule::kDepth},
                    {tiling_.rows, tiling_.depth, unit_.widens}, array_, 0);
    StagedTile right(emitter_, threads_, {kernel_.right, schedule::kColumn, schedule::kDepth},
                     {tiling_.columns, tiling_.depth, unit_.widens}, array_, left.end());
    const auto fetch = [&](const Index& step) {
      left.fetch(
          place_.batch, [&](const Index& row) { return place_.row_tile * tiling_.rows + row; },
          step * tiling_.depth);
      right.fetch(
          place_.batch,
          [&](const Index& row) {
            return place_.column_tile * tiling_.columns + multiplier_.column_of(tiling_, row);
          },
          step * tiling_.depth);
    };
    multiplier_.declare_sums(source_, tiling_);
    const int64_t steps = ceil_div(kernel_.extents[schedule::kDepth], tiling_.depth);
    const std::string round = emitter_.index(emitter_.open_loop(steps + 1));
    const std::string has_next = fmt::format("if ({} < {})", round, source_.number(steps));
    emitter_.open(has_next);
    fetch(emitter_.declare_index(round, steps));
    emitter_.close();
    source_.open(fmt::format("if ({} > 0)", round));
    multiplier_.multiply(source_, tiling_, array_, left, right);
    source_.close();
    source_.line("sync_workgroup();");
    source_.open(has_next);
    left.deposit();
    right.deposit();
    source_.line("sync_workgroup();");
    source_.close();
    emitter_.close();
  }

  Epilogue epilogue_of(const Index& band) {
    return {emitter_,
            threads_,
            {place_.batch, place_.row_tile * tiling_.rows + band * tiling_.band_rows(), tiling_.band_rows(),
             place_.column_tile * tiling_.columns, tiling_.columns}};
  }

  void finish(Epilogue& epilogue) {
    emitter_.start_loads(epilogue.roots());
    if (tiling_.bands > 1) source_.line("if (band > 0) {{ sync_workgroup(); }}");
    multiplier_.deliver(source_, tiling_, array_);
    source_.line("sync_workgroup();");
    epilogue.write_from(array_, tiling_.result_pitch(), tiling_.depth_workers);
  }

  Emitter& emitter_;
  Source& source_;
  const schedule::Kernel& kernel_;
  const Multiplier& multiplier_;
  ProductTiling tiling_;
  Multiplier::Unit unit_;
  int threads_;
  TilePlace place_;
  std::string array_;
};

/// Fits tilings to one kernel, and estimates their times roughly, so that the tuner need only try a few.
class TilingFitter {
 public:
  TilingFitter(const Context& context, const schedule::Kernel& kernel, const Multiplier::Unit& unit)
      : context_(context), extents_(kernel.extents), dtype_(kernel.body[kernel.left].dtype), unit_(unit) {
    for (const auto variable : {schedule::kBatch, schedule::kRow, schedule::kColumn, schedule::kDepth}) {
      extents_[variable] = context.typical(kernel, variable);
    }
  }

  std::optional<ProductTiling> fit(ProductTiling tiling) const {
    constexpr int64_t kMostBytesInFlight = 128;  // for each thread
    constexpr int kAreaThatFillsRegisters = 128 * 128;
    const int64_t room = context_.device.shared_memory_bytes / 16;
    const int64_t threads = int64_t{unit_.threads} * tiling.workers();
    if (threads > context_.device.max_workgroup_size) return std::nullopt;

    // A step takes at least the latency of memory, so a few tiles should take few steps. Many tiles hide each
    // other's waits if they are small enough to share a processor.
    const bool is_crowded = tiles(tiling) > 2 * int64_t{context_.device.processor_count} &&
                            tiling.rows * tiling.columns < kAreaThatFillsRegisters;
    const int64_t budget = std::min<int64_t>(room, (is_crowded ? 24 << 10 : 48 << 10) / 16);
    tiling.depth = std::max(unit_.depth * tiling.depth_workers, 8);
    while (tiling.depth < extents_[schedule::kDepth]) {
      ProductTiling deeper = tiling;
      deeper.depth *= 2;
      if (operand_size(deeper, unit_.widens, dtype_) > budget ||
          step_bytes(deeper) > kMostBytesInFlight * threads)
        break;
      tiling = deeper;
    }
    while (result_size(tiling) > budget && tiling.band_rows() > tiling.row_workers * unit_.rows)
      tiling.bands *= 2;
    if (std::max(operand_size(tiling, unit_.widens, dtype_), result_size(tiling)) > room) return std::nullopt;
    return tiling;
  }

  /// A step is bound by latency, by the bandwidth of the cache or of shared memory, or by arithmetic.
  double cycles(const ProductTiling& tiling) const {
    const int64_t load = ceil_div(tiles(tiling), context_.device.processor_count);
    const double area = tiling.rows * tiling.columns;
    const double waves = static_cast<double>(ceil_div(load, area * tiling.depth_workers > 8192 ? 2 : 4));
    const double shared_bytes = (tiling.rows * tiling.column_workers + tiling.columns * tiling.row_workers) *
                                tiling.depth * (unit_.widens ? 1.0 : 2.0);
    const double work = std::max(area * tiling.depth / unit_.products_per_cycle, shared_bytes / 128) +
                        static_cast<double>(step_bytes(tiling)) / 48;
    const auto steps = static_cast<double>(ceil_div(extents_[schedule::kDepth], tiling.depth));
    const double finish = area * (0.06 + 0.05 * tiling.depth_workers);
    return steps * std::max(waves * (700 + work / 2), static_cast<double>(load) * work) +
           static_cast<double>(load) * finish + waves * 1000;
  }

 private:
  int64_t tiles(const ProductTiling& tiling) const {
    return extents_[schedule::kBatch] * ceil_div(extents_[schedule::kRow], tiling.rows) *
           ceil_div(extents_[schedule::kColumn], tiling.columns);
  }
  int64_t step_bytes(const ProductTiling& tiling) const {
    return int64_t{tiling.rows + tiling.columns} * tiling.depth * static_cast<int64_t>(size_of(dtype_));
  }

  const Context& context_;
  std::array<int64_t, schedule::kVariableCount> extents_;
  DType dtype_;
  Multiplier::Unit unit_;
};

}  // namespace

std::vector<Variant> tiled_product_variants(const Context& context, const schedule::Kernel& kernel,
                                            const std::shared_ptr<const Multiplier>& multiplier,
                                            std::span<const ProductTiling> candidates, std::size_t count) {
  const TilingFitter fitter(context, kernel, multiplier->unit());
  std::multimap<double, ProductTiling> ranked;
  for (const ProductTiling& candidate : candidates) {
    if (const std::optional<ProductTiling> tiling = fitter.fit(candidate))
      ranked.emplace(fitter.cycles(*tiling), *tiling);
  }
  std::vector<Variant> variants;
  for (const auto& entry : ranked) {
    if (variants.size() == count) break;
    const ProductTiling& tiling = entry.second;
    variants.push_back(
        {fmt::format("{} {}x{}x{} on {}x{}x{}", multiplier->name(), tiling.rows, tiling.columns, tiling.depth,
                     tiling.row_workers, tiling.column_workers, tiling.depth_workers),
         multiplier->unit().threads * tiling.workers(), [multiplier, tiling](Emitter& emitter) {
           return TiledProductWriter(emitter, *multiplier, tiling).write();
         }});
  }
  return variants;
}

}  // namespace ingot::codegen
