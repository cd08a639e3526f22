#include <algorithm>
#include <array>

#include "codegen/scalar_text.h"
#include "codegen/visible_keys.h"
#include "devices/cuda/tensor_cores.h"
#include "devices/cuda/tile_io.h"

namespace ingot::cuda {
namespace {

/// The parameters of `TiledAttention` in attention.cuh, for one kernel.
struct AttentionTiling {
  int row_warps;
  int key_warps;
  int warp_keys;
  int depth = 0;
  int width = 0;
  int stages = 2;

  int threads() const { return 32 * row_warps * key_warps; }
  int rows() const { return 16 * row_warps; }
  int keys() const { return key_warps * warp_keys; }
  static int pitch(int elements) { return 2 * elements + 16; }
  int shared_bytes() const {
    return std::max(rows() * pitch(depth) + stages * keys() * (pitch(depth) + pitch(width)),
                    4 * key_warps * rows() * (width + 8));
  }
};

void write_score(Emitter& emitter, const codegen::TilePlace& place, const AttentionTiling& tiling) {
  const schedule::Kernel& kernel = emitter.kernel();
  const int64_t keys = kernel.extents[schedule::kKey];
  emitter.open("const auto score = [&](float product, int row, int key)");
  const Emitter::Guarded row =
      emitter.clamp(place.row_tile * tiling.rows() + emitter.declare_index("row", tiling.rows()),
                    kernel.extents[schedule::kRow]);
  const Emitter::Guarded key =
      emitter.clamp(emitter.declare_index("key", round_up(keys, tiling.warp_keys)), keys);
  schedule::Substitution point =
      emitter.at({{schedule::kBatch, place.batch}, {schedule::kRow, row.index}, {schedule::kKey, key.index}});
  const std::string keep = emitter.value(point(kernel.keep));
  const std::string bias = emitter.value(point(kernel.bias));
  emitter.source().line("return {} ? ({} ? product * {} : 0.0f) + {} : MINUS_INFINITY;",
                        key.valid == codegen::kNoExpr ? "true" : emitter.value(key.valid), keep,
                        codegen::literal_text(DType::Float32, kernel.attention.scale), bias);
  emitter.close(";");
}

int64_t write_tiled_attention(Emitter& emitter, const AttentionTiling& tiling) {
  const schedule::Kernel& kernel = emitter.kernel();
  codegen::Source& source = emitter.source();
  const int64_t keys = kernel.extents[schedule::kKey];
  source.new_shared_array("char", 1, tiling.shared_bytes());
  source.line("TiledAttention<Element::{}, {}, {}, {}, {}, {}, {}> attention;",
              name_of(kernel.body[kernel.left].dtype), tiling.depth, tiling.width, tiling.row_warps,
              tiling.key_warps, tiling.warp_keys, tiling.stages);
  const codegen::TilePlace place = codegen::place_tile(emitter, "block", tiling.rows(), tiling.width);

  const auto write_loader = [&](const std::string& name, const codegen::MatrixOperand& operand,
                                int elements) {
    const bool is_query = operand.outer == schedule::kRow;
    write_tile_loader(emitter, name, tiling.threads(), ceil_div(keys, tiling.keys()), [&](const Index& step) {
      return OperandTile{operand,
                         place.batch,
                         is_query ? place.row_tile * tiling.rows() : step * tiling.keys(),
                         is_query ? tiling.rows() : tiling.keys(),
                         0,
                         elements / 8,
                         [elements](const std::string& row, const std::string& chunk) {
                           return fmt::format("{} * {} + {} * 16", row, AttentionTiling::pitch(elements),
                                              chunk);
                         }};
    });
  };
  write_loader("load_queries", {kernel.left, schedule::kRow, schedule::kDepth}, tiling.depth);
  write_loader("load_keys", {kernel.right, schedule::kKey, schedule::kDepth}, tiling.depth);
  write_loader("load_values", {kernel.values, schedule::kKey, schedule::kColumn}, tiling.width);
  write_score(emitter, place, tiling);

  source.line("await_inputs();");
  source.line("attention.run({}, load_queries, load_keys, load_values, score);",
              codegen::count_visible_keys(emitter, tiling.threads(), place, tiling.rows()));
  source.line("attention.deliver();");
  Epilogue(emitter, tiling.threads(),
           {place.batch, place.row_tile * tiling.rows(), tiling.rows(), 0, tiling.width})
      .write(reader_of(emitter, "attention", kernel.attention.zero_masked_rows ? ", true" : ", false"));
  return place.count;
}

}  // namespace

std::vector<codegen::Variant> tiled_attention_variants(const codegen::Context& context,
                                                       const schedule::Kernel& kernel) {
  constexpr auto kForFewQueries = std::to_array<AttentionTiling>(
      {{2, 4, 64}, {2, 4, 32}, {1, 4, 32}, {1, 8, 16}, {1, 8, 32}, {2, 8, 32}, {4, 2, 64}, {1, 1, 16}});
  constexpr auto kForManyQueries =
      std::to_array<AttentionTiling>({{4, 1, 64}, {8, 1, 64}, {4, 2, 32}, {4, 1, 32}, {4, 1, 16}});
  const int64_t warps =
      context.typical(kernel, schedule::kBatch) *
      ceil_div(context.varies(kernel, schedule::kRow) ? 256 : kernel.extents[schedule::kRow], 16);
  using Tilings = std::span<const AttentionTiling>;
  std::vector<codegen::Variant> variants;
  for (AttentionTiling tiling :
       warps < 4 * context.device.processor_count ? Tilings(kForFewQueries) : Tilings(kForManyQueries)) {
    tiling.depth = static_cast<int>(round_up(kernel.extents[schedule::kDepth], 16));
    tiling.width = static_cast<int>(round_up(kernel.extents[schedule::kColumn], 16));
    if (!context.varies(kernel, schedule::kKey) && kernel.extents[schedule::kKey] <= tiling.keys())
      tiling.stages = 1;
    if (tiling.shared_bytes() + codegen::kVisibleKeysSharedBytes > context.device.shared_memory_bytes)
      continue;
    variants.push_back({fmt::format("attention, {}x{} warps of {} keys", tiling.row_warps, tiling.key_warps,
                                    tiling.warp_keys),
                        tiling.threads(),
                        [tiling](Emitter& emitter) { return write_tiled_attention(emitter, tiling); }});
  }
  return variants;
}

}  // namespace ingot::cuda
