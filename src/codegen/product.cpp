#include <array>

#include "codegen/kernels.h"
#include "codegen/tiled_product.h"

namespace ingot::codegen {
namespace {

/// Each thread keeps a block of sums in registers, and feeds it four steps of the depth at a time.
class RegisterMultiplier final : public Multiplier {
 public:
  std::string name() const override { return "product"; }
  Unit unit() const override {
    return {.threads = 1, .rows = 1, .depth = 4, .widens = true, .products_per_cycle = 100};
  }

  /// Neighbouring threads read neighbouring rows of the tile, and yet each ends up with runs of four columns.
  Index column_of(const ProductTiling& tiling, const Index& row) const override {
    return row % (tiling.columns / 4) * 4 + row / (tiling.columns / 4);
  }

  void declare_sums(Source& source, const ProductTiling& tiling) const override {
    const int count = rows_each(tiling) * columns_each(tiling);
    source.line("const int across = modulo(thread, {});", tiling.column_workers);
    source.line("const int down = modulo(quotient(thread, {}), {});", tiling.column_workers,
                tiling.row_workers);
    source.line("const int layer = quotient(thread, {});", tiling.column_workers * tiling.row_workers);
    source.line("float sums[{}];", count);
    source.line("UNROLL for (int i = 0; i < {}; ++i) sums[i] = 0.0f;", count);
  }

  void multiply(Source& source, const ProductTiling& tiling, const std::string& array, const StagedTile& left,
                const StagedTile& right) const override {
    const int columns = columns_each(tiling);
    source.open(
        fmt::format("for (int turn = 0; turn < {}; ++turn)", tiling.depth / 4 / tiling.depth_workers));
    source.line("const int quad = turn * {} + layer;", tiling.depth_workers);
    source.line("vec4 b[{}];", columns);
    source.line(
        "UNROLL for (int j = 0; j < {}; ++j) b[j] = as_floats({}[(j * {} + across) * {} + quad + {}]);",
        columns, array, tiling.column_workers, right.pitch(), right.start());
    source.open(fmt::format("UNROLL for (int i = 0; i < {}; ++i)", rows_each(tiling)));
    source.line("const vec4 a = as_floats({}[(i * {} + down) * {} + quad + {}]);", array, tiling.row_workers,
                left.pitch(), left.start());
    for (const char lane : {'x', 'y', 'z', 'w'}) {
      source.line("UNROLL for (int j = 0; j < {0}; ++j) sums[i * {0} + j] += a.{1} * b[j].{1};", columns,
                  lane);
    }
    source.close();
    source.close();
  }

  void deliver(Source& source, const ProductTiling& tiling, const std::string& array) const override {
    const int rows = rows_each(tiling) / tiling.bands;
    const int runs = columns_each(tiling) / 4;
    source.open(fmt::format("UNROLL for (int i = 0; i < {}; ++i) UNROLL for (int run = 0; run < {}; ++run)",
                            rows, runs));
    source.line("const int first = (band * {} + i) * {} + run;", rows, columns_each(tiling));
    source.line("const int row = layer * {} + i * {} + down;", tiling.band_rows(), tiling.row_workers);
    source.line(
        "{}[row * {} + run * {} + across] = as_words(sums[first], sums[first + {}], sums[first + {}], "
        "sums[first + {}]);",
        array, tiling.result_pitch(), tiling.column_workers, runs, 2 * runs, 3 * runs);
    source.close();
  }

 private:
  static int rows_each(const ProductTiling& tiling) { return tiling.rows / tiling.row_workers; }
  static int columns_each(const ProductTiling& tiling) { return tiling.columns / tiling.column_workers; }
};

}  // namespace

std::vector<Variant> register_product_variants(const Context& context, const schedule::Kernel& kernel) {
  constexpr auto kTilings = std::to_array<ProductTiling>({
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
  return tiled_product_variants(context, kernel, std::make_shared<RegisterMultiplier>(), kTilings, 5);
}

}  // namespace ingot::codegen
