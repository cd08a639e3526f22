#include <algorithm>

#include "codegen/kernels.h"
#include "codegen/tiles.h"

namespace ingot::codegen {
namespace {

constexpr int kSide = 16;  // threads along each side of a tile
constexpr int kQuad = 4;   // floats in a vec4

/// One operand's tile in shared memory: rows of vec4, padded so that a column of them spans all banks.
struct SharedTile {
  MatrixOperand operand;
  Index first_row;
  int rows;
  std::string array;
  std::vector<std::string> in_flight;
};

class ProductWriter {
 public:
  ProductWriter(Emitter& emitter, const ProductTiling& tiling)
      : emitter_(emitter),
        source_(emitter.source()),
        kernel_(emitter.kernel()),
        tiling_(tiling),
        quads_(tiling.depth / kQuad) {}

  int64_t write() {
    const int rows = kSide * tiling_.rows_per_thread;
    const int columns = kSide * tiling_.columns_per_thread;
    place_ = place_tile(emitter_, "block", rows, columns);
    SharedTile left =
        declare_tile({kernel_.left, schedule::kRow, schedule::kDepth}, place_.row_tile * rows, rows);
    SharedTile right = declare_tile({kernel_.right, schedule::kColumn, schedule::kDepth},
                                    place_.column_tile * columns, columns);
    source_.line("float sums[{}];", tiling_.rows_per_thread * tiling_.columns_per_thread);
    source_.line("UNROLL for (int i = 0; i < {}; ++i) sums[i] = 0.0f;",
                 tiling_.rows_per_thread * tiling_.columns_per_thread);
    source_.line("await_inputs();");

    // Each round fetches the next tiles into registers, and multiplies the last ones while they arrive.
    const int64_t steps = ceil_div(kernel_.extents[schedule::kDepth], tiling_.depth);
    const std::string round = emitter_.index(emitter_.open_loop(steps + 1));
    const std::string has_next = fmt::format("if ({} < {})", round, source_.number(steps));
    emitter_.open(has_next);
    const Index step = emitter_.declare_index(round, steps);
    fetch(left, step);
    fetch(right, step);
    emitter_.close();
    source_.open(fmt::format("if ({} > 0)", round));
    multiply(left.array, right.array);
    source_.close();
    source_.line("sync_workgroup();");
    deposit(left);
    deposit(right);
    source_.line("sync_workgroup();");
    emitter_.close();

    finish(left.first_row, right.first_row);
    return place_.count;
  }

 private:
  int pitch() const { return quads_ + 1; }
  int rows_per_pass() const { return ProductTiling::kThreads / quads_; }

  SharedTile declare_tile(const MatrixOperand& operand, const Index& first_row, int rows) {
    const int passes = static_cast<int>(ceil_div(rows, rows_per_pass()));
    SharedTile tile{operand, first_row, rows, source_.new_shared_array("vec4", 16, int64_t{rows} * pitch())};
    for (int pass = 0; pass < passes; ++pass) {
      tile.in_flight.push_back(source_.new_name('f'));
      source_.line("vec4 {} = make_vec4(0.0f, 0.0f, 0.0f, 0.0f);", tile.in_flight.back());
    }
    return tile;
  }

  void fetch(const SharedTile& tile, const Index& step) {
    const int distinct_rows = std::min(tile.rows, rows_per_pass());
    const Index quad = emitter_.declare_index(fmt::format("thread % {}", quads_), quads_);
    const Index row =
        emitter_.declare_index(fmt::format("thread / {} % {}", quads_, distinct_rows), distinct_rows);
    for (int pass = 0; pass < tile.in_flight.size(); ++pass) {
      const Index outer =
          emitter_.clamp(tile.first_row + row + pass * rows_per_pass(), kernel_.extents[tile.operand.outer])
              .index;
      const std::vector<ExprId> elements = operand_elements(emitter_, tile.operand, place_.batch, outer,
                                                            step * tiling_.depth + quad * kQuad, kQuad);
      emitter_.evaluate(elements);
      source_.line("{} = make_vec4({}, {}, {}, {});", tile.in_flight[pass], emitter_.value(elements[0]),
                   emitter_.value(elements[1]), emitter_.value(elements[2]), emitter_.value(elements[3]));
    }
  }

  void deposit(const SharedTile& tile) {
    for (int pass = 0; pass < tile.in_flight.size(); ++pass) {
      const std::string row = fmt::format("(thread / {} + {})", quads_, pass * rows_per_pass());
      source_.line("if ({0} < {1}) {2}[{0} * {3} + thread % {4}] = {5};", row, tile.rows, tile.array, pitch(),
                   quads_, tile.in_flight[pass]);
    }
  }

  void multiply(const std::string& left, const std::string& right) {
    const int columns = tiling_.columns_per_thread;
    source_.open(fmt::format("UNROLL for (int quad = 0; quad < {}; ++quad)", quads_));
    source_.line("vec4 b[{}];", columns);
    source_.line("UNROLL for (int j = 0; j < {0}; ++j) b[j] = {1}[(j * {2} + thread % {2}) * {3} + quad];",
                 columns, right, kSide, pitch());
    source_.open(fmt::format("UNROLL for (int i = 0; i < {}; ++i)", tiling_.rows_per_thread));
    source_.line("const vec4 a = {0}[(i * {1} + thread / {1}) * {2} + quad];", left, kSide, pitch());
    for (const char component : {'x', 'y', 'z', 'w'}) {
      source_.line("UNROLL for (int j = 0; j < {0}; ++j) sums[i * {0} + j] += a.{1} * b[j].{1};", columns,
                   component);
    }
    source_.close();
    source_.close();
  }

  void finish(const Index& first_row, const Index& first_column) {
    emitter_.open(fmt::format("UNROLL for (int i = 0; i < {}; ++i)", tiling_.rows_per_thread));
    emitter_.open(fmt::format("UNROLL for (int j = 0; j < {}; ++j)", tiling_.columns_per_thread));
    const Index down = emitter_.declare_index(fmt::format("i * {0} + thread / {0}", kSide),
                                              int64_t{kSide} * tiling_.rows_per_thread);
    const Index across = emitter_.declare_index(fmt::format("j * {0} + thread % {0}", kSide),
                                                int64_t{kSide} * tiling_.columns_per_thread);
    const Emitter::Guarded row = emitter_.clamp(first_row + down, kernel_.extents[schedule::kRow]);
    const Emitter::Guarded column = emitter_.clamp(first_column + across, kernel_.extents[schedule::kColumn]);
    const ExprId sum =
        emitter_.named(DType::Float32, fmt::format("sums[i * {} + j]", tiling_.columns_per_thread));
    emitter_.store(emitter_.stores_at(
        {{schedule::kBatch, place_.batch}, {schedule::kRow, row.index}, {schedule::kColumn, column.index}},
        sum, emitter_.body().both(row.valid, column.valid)));
    emitter_.close();
    emitter_.close();
  }

  Emitter& emitter_;
  Source& source_;
  const schedule::Kernel& kernel_;
  ProductTiling tiling_;
  int quads_;
  TilePlace place_;
};

}  // namespace

std::vector<ProductTiling> product_tilings(const Context& context, const schedule::Kernel& kernel) {
  std::vector<ProductTiling> tilings{{8, 8, 16}, {8, 4, 16}, {4, 4, 32}, {2, 4, 32},
                                     {2, 2, 64}, {1, 2, 64}, {1, 1, 64}};
  // Larger tiles do more work per byte read, until they leave processors idle or hang over the edges.
  const auto cost = [&](const ProductTiling& tiling) {
    const int rows = tiling.rows_per_thread;
    const int columns = tiling.columns_per_thread;
    const int64_t tiles = kernel.extents[schedule::kBatch] *
                          ceil_div(kernel.extents[schedule::kRow], int64_t{kSide} * rows) *
                          ceil_div(kernel.extents[schedule::kColumn], int64_t{kSide} * columns);
    return ceil_div(tiles, context.device.processor_count) * (rows * columns + 2 * (rows + columns));
  };
  std::stable_sort(tilings.begin(), tilings.end(),
                   [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
  tilings.resize(3);
  return tilings;
}

int64_t write_product(Emitter& emitter, const ProductTiling& tiling) {
  return ProductWriter(emitter, tiling).write();
}

}  // namespace ingot::codegen
