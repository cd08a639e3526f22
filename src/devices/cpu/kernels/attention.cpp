#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "devices/cpu/kernels/panels.h"
#include "devices/cpu/tiling.h"
#include "devices/cpu/vm/functions.h"

namespace ingot::cpu {

using ir::ElementOp;
using schedule::kBatch;
using schedule::kColumn;
using schedule::kDepth;
using schedule::Kernel;
using schedule::kKey;
using schedule::kNoExpr;
using schedule::kRow;

namespace {

constexpr int64_t kQueryRows = 132;
constexpr int64_t kKeysAtOnce = 128;
/// For this many queries or fewer, multiplying by the keys in place is quicker than transposing them.
constexpr int64_t kFewQueries = 3;
constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

/// A softmax over blocks of keys that keeps, for each query, the largest score so far and the sums relative
/// to it.
class AttentionKernel final : public CompiledKernel {
 public:
  AttentionKernel(const Kernel& kernel, const schedule::Attention& attention, const CompileContext& context)
      : simd_(context.simd),
        extents_(kernel.extents.begin(), kernel.extents.end()),
        options_(attention.options),
        block_rows_(even_part(extents_[kRow], kQueryRows, 6)),
        sums_pitch_(round_up(extents_[kColumn], simd_.vector_width)),
        queries_(BlockEvaluator::reader(kernel, attention.queries, kRow, kDepth, simd_, layout_)),
        values_(kernel, attention.values, kColumn, kKey, simd_, layout_),
        stores_(BlockEvaluator::writer(kernel, sizeof(float), simd_, layout_)),
        multiply_(element_function(simd_, ElementOp::Mul, DType::Float32)),
        divide_(element_function(simd_, ElementOp::Div, DType::Float32)),
        select_(element_function(simd_, ElementOp::Select, DType::Float32)),
        row_maximum_(simd_.float_fold(ir::ReduceOp::Max, FoldAxis::Lanes)) {
    if (extents_[kRow] <= kFewQueries) {
      key_rows_ = BlockEvaluator::reader(kernel, attention.keys, kKey, kDepth, simd_, layout_);
    } else {
      key_panels_.emplace(kernel, attention.keys, kKey, kDepth, simd_, layout_);
    }
    const auto is_literal = [&](schedule::ExprId id, double value) {
      const schedule::Expr& expr = kernel.body[id];
      return expr.kind == schedule::Expr::Kind::Literal && expr.literal.to_double() == value;
    };
    if (attention.keep != kNoExpr && !is_literal(attention.keep, 1)) {
      keep_ = BlockEvaluator::reader(kernel, attention.keep, kRow, kKey, simd_, layout_);
    }
    if (attention.bias != kNoExpr && !is_literal(attention.bias, 0)) {
      bias_ = BlockEvaluator::reader(kernel, attention.bias, kRow, kKey, simd_, layout_);
    }
    if (attention.spans.first != kNoExpr) {
      first_keys_ = BlockEvaluator::reader(kernel, attention.spans.first, kRow, kKey, simd_, layout_);
      key_ends_ = BlockEvaluator::reader(kernel, attention.spans.end, kRow, kKey, simd_, layout_);
    }
    queries_offset_ = layout_.reserve_floats(block_rows_ * extents_[kDepth]);
    panel_offset_ = layout_.reserve_floats(std::max(kKeysAtOnce, extents_[kDepth]) * simd_.panel_width);
    scores_offset_ = layout_.reserve_floats(block_rows_ * kKeysAtOnce);
    keep_offset_ = layout_.reserve_floats(block_rows_ * kKeysAtOnce);
    bias_offset_ = layout_.reserve_floats(block_rows_ * kKeysAtOnce);
    sums_offset_ = layout_.reserve_floats(block_rows_ * sums_pitch_);
    statistics_offset_ = layout_.reserve_floats(3 * block_rows_);
    const double cycles = static_cast<double>((block_rows_ + 8) * (extents_[kDepth] + extents_[kColumn])) *
                          static_cast<double>(extents_[kKey]) / static_cast<double>(2 * simd_.vector_width);
    share_out(extents_[kBatch] * ceil_div(extents_[kRow], block_rows_), cycles, context.thread_count);
  }

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    const int64_t blocks = ceil_div(extents_[kRow], block_rows_);
    for (int64_t item = first_item(task), end = first_item(task + 1); item < end; ++item) {
      attend(launch, scratch, item / blocks,
             part_of(extents_[kRow], item % blocks * block_rows_, block_rows_));
    }
  }

 private:
  /// One block of queries at work.
  struct Pass {
    LaunchState& launch;
    std::byte* scratch;
    int64_t batch;
    Interval rows;
    Tile queries;
    Tile scores;
    Tile sums;
    // For each query.
    float* largest;
    float* total;
    float* next_largest;

    float* floats(std::size_t offset) const { return reinterpret_cast<float*>(scratch + offset); }
  };

  void attend(LaunchState& launch, std::byte* scratch, int64_t batch, const Interval& rows) const {
    Pass pass{launch, scratch, batch, rows};
    pass.queries = queries_.read(launch, scratch, {batch, rows, {0, extents_[kDepth]}},
                                 float_tile(pass.floats(queries_offset_), extents_[kDepth]));
    pass.scores = float_tile(pass.floats(scores_offset_), kKeysAtOnce);
    pass.sums = float_tile(pass.floats(sums_offset_), sums_pitch_);
    pass.largest = pass.floats(statistics_offset_);
    pass.total = pass.largest + rows.count;
    pass.next_largest = pass.total + rows.count;
    std::fill_n(pass.largest, rows.count, kMinusInfinity);
    std::fill_n(pass.total, rows.count, 0.0F);
    std::fill_n(pass.sums.row<float>(0), rows.count * sums_pitch_, 0.0F);

    const Interval visible = visible_keys(pass);
    for (int64_t key = visible.first; key < visible.end(); key += kKeysAtOnce) {
      Interval keys = part_of(visible.end(), key, kKeysAtOnce);
      const Tile bias = read_bias(pass, keys);
      if (keys.count == 0) continue;
      key_rows_ ? multiply_key_rows(pass, keys) : multiply_key_panels(pass, keys);
      finish_scores(pass, keys, bias);
      weigh(pass, keys);
      add_values(pass, keys);
    }
    if (options_.zero_masked_rows) std::replace(pass.total, pass.total + rows.count, 0.0F, 1.0F);
    divide_({rows.count, extents_[kColumn], pass.sums, {pass.sums, float_tile(pass.total, 1)}, 0b10});
    stores_.run(launch, scratch, {batch, rows, {0, extents_[kColumn]}}, pass.sums);
  }

  /// Those that any of the queries sees, from the start of a block on.
  Interval visible_keys(const Pass& pass) const {
    if (!first_keys_) return {0, extents_[kKey]};
    const std::span found(pass.scores.row<std::int32_t>(0), pass.rows.count);
    const Tile column{pass.scores.data, sizeof(std::int32_t)};
    first_keys_->run(pass.launch, pass.scratch, {pass.batch, pass.rows, {0, 1}}, column);
    const int64_t first = std::ranges::min(found) / kKeysAtOnce * kKeysAtOnce;
    key_ends_->run(pass.launch, pass.scratch, {pass.batch, pass.rows, {0, 1}}, column);
    return {first, std::ranges::max(found) - first};
  }

  /// Also drops from both ends of `keys` those that are masked for every query.
  Tile read_bias(const Pass& pass, Interval& keys) const {
    static constexpr std::array<float, kKeysAtOnce> kZeros{};
    if (!bias_) return float_tile(const_cast<float*>(kZeros.data()), 0);
    Tile bias = bias_->read(pass.launch, pass.scratch, {pass.batch, pass.rows, keys},
                            float_tile(pass.floats(bias_offset_), kKeysAtOnce));
    float* const largest = pass.scores.row<float>(0);
    std::fill_n(largest, keys.count, kMinusInfinity);
    simd_.float_fold(ir::ReduceOp::Max,
                     FoldAxis::Rows)({pass.rows.count, keys.count, float_tile(largest, 0), {bias}});
    int64_t first = 0;
    int64_t end = keys.count;
    while (first < end && largest[first] == kMinusInfinity) ++first;
    while (first < end && largest[end - 1] == kMinusInfinity) --end;
    keys = {keys.first + first, end - first};
    bias.data += first * sizeof(float);
    return bias;
  }

  void multiply_key_rows(const Pass& pass, const Interval& keys) const {
    const int64_t depth = extents_[kDepth];
    for (int64_t offset = 0; offset < keys.count; offset += simd_.panel_width) {
      const Interval some = part_of(keys.end(), keys.first + offset, simd_.panel_width);
      const Tile tile = key_rows_->read(pass.launch, pass.scratch, {pass.batch, some, {0, depth}},
                                        float_tile(pass.floats(panel_offset_), depth));
      for (int64_t row = 0; row < pass.rows.count; ++row) {
        float* const scores = pass.scores.row<float>(row) + offset;
        std::fill_n(scores, some.count, 0.0F);
        simd_.float_dot(FoldAxis::Lanes)(
            {some.count, depth, float_tile(scores, 1), {tile, float_tile(pass.queries.row<float>(row), 0)}});
      }
    }
  }

  void multiply_key_panels(const Pass& pass, const Interval& keys) const {
    const int64_t depth = extents_[kDepth];
    for (int64_t offset = 0; offset < keys.count; offset += simd_.panel_width) {
      const Interval some = part_of(keys.end(), keys.first + offset, simd_.panel_width);
      const Tile panel = key_panels_->read(pass.launch, pass.scratch, {pass.batch, {0, depth}, some},
                                           pass.floats(panel_offset_));
      simd_.multiply({pass.rows.count, some.count, depth, pass.queries.row<float>(0),
                      pass.queries.float_pitch(), panel.row<float>(0), panel.float_pitch(),
                      pass.scores.row<float>(0) + offset, kKeysAtOnce});
    }
  }

  void finish_scores(const Pass& pass, const Interval& keys, Tile bias) const {
    const int64_t rows = pass.rows.count;
    if (keep_) {
      const Tile keep = keep_->read(pass.launch, pass.scratch, {pass.batch, pass.rows, keys},
                                    float_tile(pass.floats(keep_offset_), kKeysAtOnce));
      float zero = 0;
      select_({rows, keys.count, pass.scores, {keep, pass.scores, float_tile(&zero, 0)}, 0b100});
    }
    auto scale = static_cast<float>(options_.scale);
    simd_.multiply_add({rows, keys.count, pass.scores, {pass.scores, float_tile(&scale, 0), bias}, 0b010});
  }

  /// Turns the scores into weights, and rescales what was summed for a smaller maximum.
  void weigh(const Pass& pass, const Interval& keys) const {
    std::copy_n(pass.largest, pass.rows.count, pass.next_largest);
    row_maximum_({pass.rows.count, keys.count, float_tile(pass.next_largest, 1), {pass.scores}});
    for (int64_t row = 0; row < pass.rows.count; ++row) {
      const float largest = pass.next_largest[row];
      if (largest > pass.largest[row] && pass.total[row] != 0) {
        float shrink = std::exp(pass.largest[row] - largest);
        const Tile sums = float_tile(pass.sums.row<float>(row), 0);
        multiply_({1, extents_[kColumn], sums, {sums, float_tile(&shrink, 0)}, 0b10});
        pass.total[row] *= shrink;
      }
      pass.largest[row] = largest;
      pass.total[row] += simd_.exponentiate(pass.scores.row<float>(row), keys.count,
                                            largest == kMinusInfinity ? 0 : largest);
    }
  }

  void add_values(const Pass& pass, const Interval& keys) const {
    for (int64_t column = 0; column < extents_[kColumn]; column += simd_.panel_width) {
      const Interval some = part_of(extents_[kColumn], column, simd_.panel_width);
      const Tile panel =
          values_.read(pass.launch, pass.scratch, {pass.batch, keys, some}, pass.floats(panel_offset_));
      simd_.multiply({pass.rows.count, some.count, keys.count, pass.scores.row<float>(0), kKeysAtOnce,
                      panel.row<float>(0), panel.float_pitch(), pass.sums.row<float>(0) + column, sums_pitch_,
                      true});
    }
  }

  const Simd& simd_;
  Shape extents_;
  ir::op::Attention options_;
  int64_t block_rows_;
  int64_t sums_pitch_;
  BlockEvaluator queries_;
  PanelPacker values_;
  BlockEvaluator stores_;
  TileFunction multiply_;
  TileFunction divide_;
  TileFunction select_;
  TileFunction row_maximum_;
  /// One of these two reads the keys.
  std::optional<BlockEvaluator> key_rows_;
  std::optional<PanelPacker> key_panels_;
  /// Absent where they would change nothing.
  std::optional<BlockEvaluator> keep_;
  std::optional<BlockEvaluator> bias_;
  std::optional<BlockEvaluator> first_keys_;
  std::optional<BlockEvaluator> key_ends_;
  std::size_t queries_offset_ = 0;
  std::size_t panel_offset_ = 0;
  std::size_t scores_offset_ = 0;
  std::size_t keep_offset_ = 0;
  std::size_t bias_offset_ = 0;
  std::size_t sums_offset_ = 0;
  std::size_t statistics_offset_ = 0;
};

}  // namespace

std::unique_ptr<CompiledKernel> compile_attention(const Kernel& kernel, const CompileContext& context) {
  return std::make_unique<AttentionKernel>(kernel, kernel.as<schedule::Attention>(), context);
}

}  // namespace ingot::cpu
