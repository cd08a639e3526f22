#include <algorithm>
#include <array>

#include "codegen/epilogue.h"
#include "codegen/lanes.h"
#include "codegen/scalar_text.h"
#include "codegen/staged_tile.h"
#include "codegen/visible_keys.h"
#include "devices/vulkan/matrices.h"

namespace ingot::vulkan {
namespace {

using codegen::ExprId;
using codegen::Index;
using codegen::StagedTile;

struct AttentionTiling {
  int rows;
  int keys;  // of one step
  int subgroups;
};

/// Where the tiles lie in one shared array, in uvec4. The weights take the place of the keys.
struct AttentionLayout {
  AttentionLayout(const schedule::Kernel& kernel, const AttentionTiling& tiling)
      : depth(static_cast<int>(round_up(kernel.extents[schedule::kDepth], 16))),
        width(static_cast<int>(round_up(kernel.extents[schedule::kColumn], 16))),
        queries{tiling.rows, depth},
        keys{tiling.keys, depth},
        values{tiling.keys, width},
        weights{tiling.rows, tiling.keys},
        sums_pitch(std::max(tiling.keys, width) / 4 + 1),
        queries_start(tiling.rows * sums_pitch),
        keys_start(queries_start + queries.size(DType::Float16)),
        values_start(keys_start + std::max(keys.size(DType::Float16), weights.size(DType::Float16))),
        size(values_start + values.size(DType::Float16)) {}

  int depth;
  int width;
  StagedTile::Shape queries, keys, values, weights;
  /// The float32 result of either product comes first.
  int sums_pitch;
  int queries_start, keys_start, values_start, size;
};

/// Attention with a running softmax, a tile of keys at a time. No thread may know which elements of a
/// cooperative matrix it holds, so both products pass through shared memory, where a few lanes share each
/// row.
class TiledAttentionWriter {
 public:
  TiledAttentionWriter(codegen::Emitter& emitter, const MatrixShape& shape, const AttentionTiling& tiling)
      : emitter_(emitter),
        source_(emitter.source()),
        kernel_(emitter.kernel()),
        shape_(shape),
        tiling_(tiling),
        layout_(kernel_, tiling),
        threads_(tiling.subgroups * emitter.context().device.subgroup_size),
        lanes_(threads_ / tiling.rows),
        quads_(static_cast<int>(ceil_div(layout_.width / 4, lanes_))),
        place_(codegen::place_tile(emitter, "block", tiling.rows, layout_.width)),
        array_(source_.new_shared_array("uvec4", 16, layout_.size)) {}

  int64_t write() {
    using schedule::kKey;
    StagedTile queries =
        stage({kernel_.left, schedule::kRow, schedule::kDepth}, layout_.queries, layout_.queries_start);
    StagedTile keys = stage({kernel_.right, kKey, schedule::kDepth}, layout_.keys, layout_.keys_start);
    StagedTile values =
        stage({kernel_.values, kKey, schedule::kColumn}, layout_.values, layout_.values_start);
    declare_running_softmax();
    fetch(queries, place_.row_tile * tiling_.rows);

    // Each lap fetches the next keys and values into registers, and attends to the last while they arrive.
    const int64_t steps = ceil_div(kernel_.extents[kKey], tiling_.keys);
    source_.line("const index_t steps = quotient({} + {}, index_t({}));",
                 codegen::count_visible_keys(emitter_, threads_, place_, tiling_.rows), tiling_.keys - 1,
                 tiling_.keys);
    emitter_.open("for (index_t lap = index_t(0); lap <= steps; ++lap)");
    const std::string has_next = "if (lap < steps)";
    emitter_.open(has_next);
    const Index first_key = emitter_.declare_index("lap", steps) * tiling_.keys;
    fetch(keys, first_key);
    fetch(values, first_key);
    emitter_.close();
    emitter_.open("if (lap > 0)");
    attend(emitter_.declare_index("lap - 1", steps), queries, keys, values);
    emitter_.close();
    source_.open("if (lap == 0)");
    queries.deposit();
    source_.close();
    source_.open(has_next);
    keys.deposit();
    values.deposit();
    source_.line("sync_workgroup();");
    source_.close();
    emitter_.close();
    finish();
    return place_.count;
  }

 private:
  static constexpr int kKeysInChunk = 8;

  struct Operand {
    int start;
    int pitch;
  };
  struct Mask {
    ExprId keep;
    ExprId bias;
    ExprId is_key;
  };

  StagedTile stage(const codegen::MatrixOperand& operand, const StagedTile::Shape& shape, int start) {
    return {emitter_, threads_, operand, shape, array_, start};
  }

  void fetch(StagedTile& tile, const Index& first_row) const {
    tile.fetch(
        place_.batch, [&](const Index& row) { return first_row + row; }, 0);
  }

  void declare_running_softmax() {
    source_.line("const int row = quotient(thread, {0}), lane = modulo(thread, {0});", lanes_);
    source_.line("float peak = MINUS_INFINITY, total = 0.0f;");
    source_.line("vec4 sums[{}];", quads_);
    source_.line("UNROLL for (int i = 0; i < {}; ++i) sums[i] = vec4(0.0f);", quads_);
  }

  void attend(const Index& step, const StagedTile& queries, const StagedTile& keys,
              const StagedTile& values) {
    const std::vector<Mask> masks = start_masks(step);
    multiply({queries.start(), queries.pitch()}, {keys.start(), keys.pitch()}, tiling_.keys, layout_.depth,
             true);
    write_weights(masks);
    multiply({keys.start(), layout_.weights.pitch(DType::Float16)}, {values.start(), values.pitch()},
             layout_.width, tiling_.keys, false);
    for_own_quads("sums[i] = sums[i] * decay + as_floats({});");
  }

  /// Those of this lane's keys, which come in runs of a chunk.
  std::vector<Mask> start_masks(const Index& step) {
    const Index row = emitter_
                          .clamp(place_.row_tile * tiling_.rows + emitter_.declare_index("row", tiling_.rows),
                                 kernel_.extents[schedule::kRow])
                          .index;
    const Index first = step * tiling_.keys + emitter_.declare_index("lane", lanes_) * kKeysInChunk;
    std::vector<Mask> masks;
    std::vector<ExprId> roots;
    for (int64_t i = 0; i < tiling_.keys / lanes_; ++i) {
      const Index key = first + i / kKeysInChunk * kKeysInChunk * lanes_ + i % kKeysInChunk;
      const ExprId is_key = emitter_.is_inside(key, schedule::kKey);
      schedule::Substitution point = emitter_.at(
          {{schedule::kBatch, place_.batch}, {schedule::kRow, row}, {schedule::kKey, key}}, is_key);
      masks.push_back({point(kernel_.keep), point(kernel_.bias), is_key});
      roots.insert(roots.end(), {masks.back().keep, masks.back().bias});
    }
    emitter_.start_loads(roots);
    return masks;
  }

  /// Leaves `rows` by `columns` sums at the start of the array. The subgroups take its matrices in turn.
  void multiply(Operand left, Operand right, int columns, int depth, bool right_is_transposed) {
    const int across = columns / shape_.columns;
    const int count = tiling_.rows / shape_.rows * across;
    source_.open(
        fmt::format("UNROLL for (int turn = 0; turn < {}; ++turn)", ceil_div(count, tiling_.subgroups)));
    source_.line("const int piece = turn * {} + int(gl_SubgroupID);", tiling_.subgroups);
    source_.open(count % tiling_.subgroups == 0 ? "" : fmt::format("if (piece < {})", count));
    source_.line("const int top = quotient(piece, {0}) * {1}, side = modulo(piece, {0}) * {2};", across,
                 shape_.rows, shape_.columns);
    source_.line("SumMatrix sum = SumMatrix(0.0);");
    source_.open(fmt::format("UNROLL for (int k = 0; k < {}; k += {})", depth, shape_.depth));
    source_.line("LeftMatrix a;");
    source_.line("RightMatrix b;");
    source_.line("load_rows(a, {0}, {1} + top * {2} + k / 8, {2});", array_, left.start, left.pitch);
    if (right_is_transposed) {
      source_.line("load_columns(b, {0}, {1} + side * {2} + k / 8, {2});", array_, right.start, right.pitch);
    } else {
      source_.line("load_rows(b, {0}, {1} + k * {2} + quotient(side, 8), {2});", array_, right.start,
                   right.pitch);
    }
    source_.line("sum = coopMatMulAdd(a, b, sum);");
    source_.close();
    source_.line("store_rows(sum, {0}, top * {1} + quotient(side, 4), {1});", array_, layout_.sums_pitch);
    source_.close();
    source_.close();
    source_.line("sync_workgroup();");
  }

  void write_weights(const std::vector<Mask>& masks) {
    source_.line("const float old_peak = peak;");
    source_.line("float scores[{}];", masks.size());
    for (int i = 0; i < masks.size(); ++i) {
      const std::string is_key = emitter_.value(masks[i].is_key);
      const std::string keep = emitter_.value(masks[i].keep);
      const std::string bias = emitter_.value(masks[i].bias);
      if (i % 4 == 0) {
        source_.line("const vec4 products{} = as_floats({}[row * {} + lane * 2 + {}]);", i / 4, array_,
                     layout_.sums_pitch, i / kKeysInChunk * 2 * lanes_ + i / 4 % 2);
      }
      source_.line("scores[{}] = {} ? ({} ? products{}[{}] * {} : 0.0f) + {} : MINUS_INFINITY;", i, is_key,
                   keep, i / 4, i % 4, codegen::literal_text(DType::Float32, kernel_.attention.scale), bias);
      source_.line("peak = op_max(peak, scores[{}]);", i);
    }
    combine("peak", ir::ReduceOp::Max);
    source_.line("const float shift = peak == MINUS_INFINITY ? 0.0f : peak;");
    source_.line("const float decay = softmax_exp(old_peak - shift);");
    source_.line("total *= decay;");
    source_.open(fmt::format("UNROLL for (int chunk = 0; chunk < {}; ++chunk)", masks.size() / kKeysInChunk));
    source_.line("uvec4 words;");
    source_.open("UNROLL for (int i = 0; i < 4; ++i)");
    source_.line("const float low = softmax_exp(scores[chunk * 8 + 2 * i] - shift);");
    source_.line("const float high = softmax_exp(scores[chunk * 8 + 2 * i + 1] - shift);");
    source_.line("total += low + high;");
    source_.line("words[i] = pack_float16(low, high);");
    source_.close();
    source_.line("{}[{} + row * {} + chunk * {} + lane] = words;", array_, layout_.keys_start,
                 layout_.weights.pitch(DType::Float16), lanes_);
    source_.close();
    source_.line("sync_workgroup();");
  }

  void combine(const std::string& name, ir::ReduceOp op) {
    codegen::combine_lanes(emitter_, {threads_, lanes_, 1},
                           std::array{codegen::Partial{name, DType::Float32, op}});
  }

  /// Runs `statement` for each `sums[i]`, with "{}" standing for its place in shared memory.
  void for_own_quads(std::string_view statement) {
    const std::string place = fmt::format("{}[row * {} + i * {} + lane]", array_, layout_.sums_pitch, lanes_);
    source_.line("UNROLL for (int i = 0; i < {}; ++i) if (i * {} + lane < {}) {}", quads_, lanes_,
                 layout_.width / 4, fmt::format(fmt::runtime(statement), place));
  }

  void finish() {
    combine("total", ir::ReduceOp::Sum);
    source_.line("const float factor = {}1.0f / total;",
                 kernel_.attention.zero_masked_rows ? "total == 0.0f ? 0.0f : " : "");
    for_own_quads("{} = floatBitsToUint(sums[i] * factor);");
    source_.line("sync_workgroup();");
    codegen::Epilogue(emitter_, threads_,
                      {place_.batch, place_.row_tile * tiling_.rows, tiling_.rows, 0, layout_.width})
        .write_from(array_, layout_.sums_pitch);
  }

  codegen::Emitter& emitter_;
  codegen::Source& source_;
  const schedule::Kernel& kernel_;
  MatrixShape shape_;
  AttentionTiling tiling_;
  AttentionLayout layout_;
  int threads_;
  int lanes_;  // that share a row
  int quads_;  // of the result, for each lane
  codegen::TilePlace place_;
  std::string array_;
};

}  // namespace

std::vector<codegen::Variant> tiled_attention_variants(const Features& features,
                                                       const codegen::Context& context,
                                                       const schedule::Kernel& kernel) {
  constexpr auto kForFewQueries = std::to_array<AttentionTiling>(
      {{16, 128, 8}, {32, 64, 8}, {16, 64, 4}, {32, 64, 4}, {32, 32, 4}, {16, 16, 1}});
  constexpr auto kForManyQueries = std::to_array<AttentionTiling>(
      {{32, 64, 4}, {64, 64, 8}, {32, 64, 8}, {32, 32, 4}, {16, 32, 2}, {16, 16, 1}});
  const Capabilities& device = context.device;
  const int64_t tiles =
      context.typical(kernel, schedule::kBatch) * ceil_div(context.typical(kernel, schedule::kRow), 16);
  std::vector<codegen::Variant> variants;
  for (const AttentionTiling& tiling :
       tiles < 3 * int64_t{device.processor_count} ? kForFewQueries : kForManyQueries) {
    const int threads = tiling.subgroups * device.subgroup_size;
    const int lanes = threads / tiling.rows;
    if (threads > device.max_workgroup_size || lanes == 0 || lanes * 8 > tiling.keys) continue;
    if (AttentionLayout(kernel, tiling).size * 16 + codegen::kVisibleKeysSharedBytes >
        device.shared_memory_bytes)
      continue;
    variants.push_back({fmt::format("attention {}x{} on {}", tiling.rows, tiling.keys, tiling.subgroups),
                        threads, [shape = features.matrix, tiling](codegen::Emitter& emitter) {
                          return TiledAttentionWriter(emitter, shape, tiling).write();
                        }});
  }
  return variants;
}

}  // namespace ingot::vulkan
