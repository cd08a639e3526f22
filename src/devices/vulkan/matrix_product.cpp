#include <array>

#include "codegen/tiled_product.h"
#include "devices/vulkan/matrices.h"

namespace ingot::vulkan {
namespace {

using codegen::ProductTiling;
using codegen::Source;

/// Each subgroup keeps a block of cooperative matrices as its sums.
class MatrixMultiplier final : public codegen::Multiplier {
 public:
  explicit MatrixMultiplier(const Features& features)
      : shape_(features.matrix), subgroup_(features.capabilities.subgroup_size) {}

  std::string name() const override { return "matrices"; }
  Unit unit() const override {
    return {.threads = subgroup_,
            .rows = shape_.rows,
            .depth = shape_.depth,
            .widens = false,
            .products_per_cycle = 1600};
  }

  void declare_sums(Source& source, const ProductTiling& tiling) const override {
    source.line("const int worker = int(gl_SubgroupID);");
    source.line("const int across = modulo(worker, {});", tiling.column_workers);
    source.line("const int down = modulo(quotient(worker, {}), {});", tiling.column_workers,
                tiling.row_workers);
    source.line("const int layer = quotient(worker, {});", tiling.column_workers * tiling.row_workers);
    const int count = rows_each(tiling) * columns_each(tiling);
    source.line("SumMatrix sums[{}];", count);
    source.line("UNROLL for (int i = 0; i < {}; ++i) sums[i] = SumMatrix(0.0);", count);
  }

  void multiply(Source& source, const ProductTiling& tiling, const std::string& array,
                const codegen::StagedTile& left, const codegen::StagedTile& right) const override {
    const int columns = columns_each(tiling);
    source.open(fmt::format("UNROLL for (int turn = 0; turn < {}; ++turn)",
                            tiling.depth / shape_.depth / tiling.depth_workers));
    source.line("const int chunk = (turn * {} + layer) * {};", tiling.depth_workers, shape_.depth / 8);
    source.line("RightMatrix b[{}];", columns);
    source.line(
        "UNROLL for (int j = 0; j < {}; ++j) load_columns(b[j], {}, (j * {} + across) * {} + chunk + {}, "
        "{});",
        columns, array, tiling.column_workers, shape_.columns * right.pitch(), right.start(), right.pitch());
    source.open(fmt::format("UNROLL for (int i = 0; i < {}; ++i)", rows_each(tiling)));
    source.line("LeftMatrix a;");
    source.line("load_rows(a, {}, (i * {} + down) * {} + chunk + {}, {});", array, tiling.row_workers,
                shape_.rows * left.pitch(), left.start(), left.pitch());
    source.line(
        "UNROLL for (int j = 0; j < {0}; ++j) sums[i * {0} + j] = coopMatMulAdd(a, b[j], sums[i * {0} + j]);",
        columns);
    source.close();
    source.close();
  }

  void deliver(Source& source, const ProductTiling& tiling, const std::string& array) const override {
    const int rows = rows_each(tiling) / tiling.bands;
    const int columns = columns_each(tiling);
    source.open(fmt::format("UNROLL for (int i = 0; i < {}; ++i) UNROLL for (int j = 0; j < {}; ++j)", rows,
                            columns));
    source.line("const int row = layer * {} + (i * {} + down) * {};", tiling.band_rows(), tiling.row_workers,
                shape_.rows);
    source.line(
        "store_rows(sums[(band * {0} + i) * {1} + j], {2}, row * {3} + (j * {4} + across) * {5}, {3});", rows,
        columns, array, tiling.result_pitch(), tiling.column_workers, shape_.columns / 4);
    source.close();
  }

 private:
  int rows_each(const ProductTiling& tiling) const { return tiling.rows / tiling.row_workers / shape_.rows; }
  int columns_each(const ProductTiling& tiling) const {
    return tiling.columns / tiling.column_workers / shape_.columns;
  }

  MatrixShape shape_;
  int subgroup_;
};

}  // namespace

std::vector<codegen::Variant> matrix_product_variants(const Features& features,
                                                      const codegen::Context& context,
                                                      const schedule::Kernel& kernel) {
  constexpr auto kTilings = std::to_array<ProductTiling>({
      {128, 256, 2, 4, 1},
      {128, 128, 2, 2, 1},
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
  return codegen::tiled_product_variants(context, kernel, std::make_shared<MatrixMultiplier>(features),
                                         kTilings, 8);
}

}  // namespace ingot::vulkan
