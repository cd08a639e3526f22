#include <algorithm>

#include "devices/cuda/tensor_cores.h"
#include "devices/cuda/tile_io.h"

namespace ingot::cuda {
namespace {

using schedule::kColumn;
using schedule::kDepth;
using schedule::kRow;

constexpr int kTileRowBytes = 128;

/// The operand list of a wgmma depends on the tile's width, so it is spelled out here.
std::string wgmma_lambda(int columns, DType dtype) {
  std::string slots;
  std::string operands;
  const int count = columns / 2;
  for (int i = 0; i < count; ++i) {
    slots += fmt::format("{}%{}", i > 0 ? ", " : "", i);
    operands += fmt::format("{}\"+f\"(d[{}][{}])", i > 0 ? ", " : "", i / 4, i % 4);
  }
  return fmt::format(
      "[](float (&d)[{}][4], u64 left, u64 right) {{ asm "
      "volatile(\"wgmma.mma_async.sync.aligned.m64n{}k16.f32.{}.{} "
      "{{{}}}, %{}, %{}, 1, 1, 1, 0, 0;\" : {} : \"l\"(left), \"l\"(right)); }}",
      columns / 8, columns, dtype == DType::Float16 ? "f16" : "bf16",
      dtype == DType::Float16 ? "f16" : "bf16", slots, count, count + 1, operands);
}

class MatrixProductWriter {
 public:
  MatrixProductWriter(Emitter& emitter, const MatrixTiling& tiling)
      : emitter_(emitter),
        source_(emitter.source()),
        kernel_(emitter.kernel()),
        tiling_(tiling),
        dtype_(kernel_.body[kernel_.left].dtype),
        step_length_(kTileRowBytes / static_cast<int>(size_of(dtype_))),
        all_steps_(depth_steps(kernel_)),
        steps_(ceil_div(all_steps_, tiling.splits)),
        stages_(static_cast<int>(std::min<int64_t>(tiling.stages, steps_))),
        ahead_(tiling.ahead(steps_)) {}

  int64_t write() {
    declare_product();
    write_loader("load_left", {kernel_.left, kRow, kDepth}, place_.row_tile * tiling_.rows, tiling_.rows);
    write_loader("load_right", {kernel_.right, kColumn, kDepth}, place_.column_tile * tiling_.columns,
                 tiling_.columns);
    const int own_rows = tiling_.rows / tiling_.splits;
    Epilogue epilogue(emitter_, tiling_.threads(),
                      {place_.batch, place_.row_tile * tiling_.rows + split_ * own_rows, own_rows,
                       place_.column_tile * tiling_.columns, tiling_.columns});
    // What the epilogue reads would otherwise be waited for at the very end, but it takes up registers.
    const bool reads_ahead = epilogue.rounds() <= 2 || (steps_ <= 4 && epilogue.rounds() <= 4);

    const bool right_is_weight = reads_only_constants(kernel_.right);
    if (right_is_weight) {
      source_.line("product.start_right(first_step, steps, load_right);");
      prefetch_rest_of_weights();
    }
    if (reads_ahead) emitter_.start_early_loads(epilogue.roots());
    source_.line("await_inputs();");
    if (!right_is_weight) source_.line("product.start_right(first_step, steps, load_right);");
    source_.line("product.start_left(first_step, steps, load_left);");
    if (reads_ahead) emitter_.start_loads(epilogue.roots());

    if (tiling_.on_warpgroups) {
      source_.line("product.run_on_warpgroups(first_step, steps, load_left, load_right, {});",
                   wgmma_lambda(tiling_.columns / tiling_.column_warps, dtype_));
    } else {
      source_.line("product.run_on_warps(first_step, steps, load_left, load_right);");
    }
    emitter_.start_loads(epilogue.roots());
    source_.line("product.deliver(split);");
    epilogue.write(reader_of(emitter_, "product"));
    return place_.count * tiling_.splits;
  }

 private:
  void declare_product() {
    source_.new_shared_array("char", 1, tiling_.shared_bytes(steps_));
    source_.line("Product<Element::{}, {}, {}, {}, {}, {}, {}, {}, {}> product;", name_of(dtype_),
                 tiling_.rows, tiling_.columns, tiling_.row_warps, tiling_.column_warps, tiling_.depth_warps,
                 stages_, ahead_, tiling_.splits);
    if (tiling_.splits > 1) source_.line("arrive_in_cluster();");
    source_.line("const int split = modulo(block, index_t({}));", tiling_.splits);
    split_ = tiling_.splits > 1 ? emitter_.declare_index("split", tiling_.splits) : 0;
    const std::string each = source_.number(steps_);
    source_.line("const int first_step = split * {};", each);
    const bool is_even = all_steps_ % tiling_.splits == 0 && !emitter_.context().shapes_vary;
    source_.line("const int steps = {};",
                 is_even ? each : fmt::format("min({}, {} - first_step)", each, source_.number(all_steps_)));
    place_ = codegen::place_tile(emitter_, fmt::format("quotient(block, index_t({}))", tiling_.splits),
                                 tiling_.rows, tiling_.columns);
  }

  void write_loader(const std::string& name, const codegen::MatrixOperand& operand, const Index& first_row,
                    int rows) {
    write_tile_loader(emitter_, name, tiling_.threads(), all_steps_, [&](const Index& step) {
      return OperandTile{operand,
                         place_.batch,
                         first_row,
                         rows,
                         step * step_length_,
                         kTileRowBytes / 16,
                         [](const std::string& row, const std::string& chunk) {
                           return fmt::format("swizzled({}, {})", row, chunk);
                         }};
    });
  }

  bool reads_only_constants(ExprId root) const {
    const std::vector<bool> used = kernel_.body.reachable({root});
    for (ExprId id = 0; id < kernel_.body.size(); ++id) {
      const schedule::Expr& expr = kernel_.body[id];
      if (used[id] && expr.kind == schedule::Expr::Kind::Load &&
          emitter_.context().plan.buffers[expr.buffer].kind != schedule::Buffer::Kind::Constant) {
        return false;
      }
    }
    return true;
  }

  /// With few row tiles each weight is used about once, and comes from main memory. The row tiles share the
  /// job of fetching into the cache what the ring of stages has no room for.
  void prefetch_rest_of_weights() {
    constexpr int64_t kMostRowTiles = 16;
    const int64_t row_tiles = ceil_div(kernel_.extents[kRow], tiling_.rows);
    const int64_t typical_tiles = ceil_div(emitter_.context().typical(kernel_, kRow), tiling_.rows);
    if (steps_ == ahead_ || typical_tiles > kMostRowTiles) return;
    const std::string share = emitter_.index(place_.row_tile);
    emitter_.open(fmt::format("for (int line = {} * {} + thread; line < (steps - {}) * {}; line += {})",
                              share, tiling_.threads(), ahead_, tiling_.columns,
                              source_.number(row_tiles * tiling_.threads())));
    const Index step = emitter_.declare_index(
        fmt::format("first_step + {} + line / {}", ahead_, tiling_.columns), all_steps_);
    const Index across = emitter_.declare_index(fmt::format("line % {}", tiling_.columns), tiling_.columns);
    const Index column =
        emitter_.clamp(place_.column_tile * tiling_.columns + across, kernel_.extents[kColumn]).index;
    emitter_.prefetch(codegen::operand_elements(emitter_, {kernel_.right, kColumn, kDepth}, place_.batch,
                                                column, step * step_length_, 1));
    emitter_.close();
  }

  Emitter& emitter_;
  codegen::Source& source_;
  const schedule::Kernel& kernel_;
  MatrixTiling tiling_;
  DType dtype_;
  int step_length_;
  int64_t all_steps_;
  int64_t steps_;
  int stages_;
  int ahead_;
  codegen::TilePlace place_;
  Index split_;
};

}  // namespace

int64_t MatrixTiling::shared_bytes(int64_t steps) const {
  const int64_t ring = std::min<int64_t>(stages, steps) * (rows + columns) * kTileRowBytes;
  const int64_t parts = int64_t{4} * depth_warps * rows * (columns + 8);
  return splits > 1 ? ring + parts : std::max(ring, parts);
}

int MatrixTiling::ahead(int64_t steps) const {
  if (steps <= stages) return static_cast<int>(steps);
  return stages - (on_warpgroups && stages >= 4 ? 2 : 1);
}

int64_t depth_steps(const schedule::Kernel& kernel) {
  return ceil_div(kernel.extents[kDepth] * static_cast<int64_t>(size_of(kernel.body[kernel.left].dtype)),
                  kTileRowBytes);
}

int64_t write_matrix_product(Emitter& emitter, const MatrixTiling& tiling) {
  return MatrixProductWriter(emitter, tiling).write();
}

}  // namespace ingot::cuda
