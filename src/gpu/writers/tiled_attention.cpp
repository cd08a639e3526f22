#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "gpu/writers/attention.h"
#include "gpu/writers/epilogue.h"
#include "gpu/writers/lanes.h"
#include "gpu/writers/matrix_rows.h"
#include "gpu/writers/multipliers.h"
#include "gpu/writers/visible_keys.h"

namespace ingot::gpu {
namespace {

/// A subgroup takes one matrix's rows of queries. When there are too few queries to fill the device, several
/// subgroups share the keys of a step, and their results are merged at the end.
struct AttentionTiling {
  int row_subgroups;
  int key_subgroups;
  /// Of one subgroup in one step.
  int keys;
  /// Asks for so much shared memory that no two workgroups land on one processor. Where a launch begins while
  /// the previous one still has most processors, two would otherwise share one and leave another idle.
  bool is_alone = false;
};

/// Where everything lies in one shared array of chunks. The results take the place of the tiles.
struct AttentionLayout {
  AttentionLayout(const Context& context, const schedule::Kernel& kernel, const AttentionTiling& tiling)
      : subgroups(tiling.row_subgroups * tiling.key_subgroups),
        threads(subgroups * context.device().subgroup_size),
        per_chunk(kChunkBytes / static_cast<int>(size_of(kernel.body[kernel.operands()[0]].dtype))),
        depth(static_cast<int>(round_up(kernel.extents[kDepth], 16))),
        width(static_cast<int>(round_up(kernel.extents[kColumn], 16))),
        queries{tiling.row_subgroups * context.target.matrices->rows, depth / per_chunk},
        keys{tiling.key_subgroups * tiling.keys, depth / per_chunk},
        values{keys.rows, width / per_chunk},
        result_pitch(width / 4 + 2) {
    const bool takes_one_step = kernel.extents[kKey].highest() <= keys.rows;
    if (context.target.has_async_copies) ring.stages = takes_one_step ? 1 : 2;
    scratch_start = queries.size() + std::max(ring.stages, 1) * (keys.size() + values.size());
    size = std::max(scratch_start + subgroups * MatrixRows::Deal(context.target).scratch,
                    tiling.key_subgroups * queries.rows * result_pitch);
    if (tiling.is_alone) size = std::max(size, context.device().shared_memory_bytes / 2 / kChunkBytes + 1);
  }

  int subgroups;
  int threads;
  /// Elements of the operands.
  int per_chunk;
  int depth;
  int width;
  TileLayout queries, keys, values;
  /// A row of results ends in its peak and its total.
  int result_pitch;
  Ring ring;
  int scratch_start;
  int size;
};

/// Attention with a running softmax, a tile of keys at a time.
class TiledAttentionWriter {
 public:
  TiledAttentionWriter(Emitter& emitter, const AttentionTiling& tiling)
      : emitter_(emitter),
        code_(emitter.code()),
        kernel_(emitter.kernel()),
        attention_(kernel_.as<schedule::Attention>()),
        dtype_(kernel_.body[attention_.queries].dtype),
        units_(*emitter.context().target.matrices),
        deal_(emitter.context().target),
        tiling_(tiling),
        layout_(emitter.context(), kernel_, tiling),
        place_(place_tile(emitter, emitter.workgroup(), layout_.queries.rows, layout_.width)),
        array_(code_.shared_array("tiles", Type::Words4, layout_.size)) {}

  Size write() {
    place_subgroup();
    const std::unique_ptr<Pipeline> pipeline = make_pipeline();
    const auto query_of = [&](const Index& /*step*/, const Index& row) { return first_query() + row; };
    pipeline->hold({{attention_.queries, kRow, kDepth}, place_.batch, layout_.queries, query_of}, 0);
    const VisibleKeys visible(emitter_, place_, layout_.queries.rows);
    const Steps steps = visible.steps(layout_.keys.rows);
    pipeline->start(steps);

    declare_running_softmax();
    pipeline->run(steps, [&](Value step, std::span<const SharedTile> tiles, const Builder::Block& refill) {
      refill();
      const Value turn = code_.let("turn", step * tiling_.key_subgroups + key_subgroup_);
      // Lavapipe's cooperative matrices go wrong in a branch that only some subgroups take. Without the
      // branch, the masks hide the keys that it would have skipped.
      const bool skips = units_.has_known_layout && tiling_.key_subgroups > 1;
      code_.when(skips ? turn * tiling_.keys < visible.end : true, [&] {
        const Size turns =
            round_up(ceil_div(kernel_.extents[kKey], tiling_.keys), skips ? 1 : tiling_.key_subgroups);
        attend(emitter_.declare_index(turn, turns) * tiling_.keys, tiles[0], tiles[1]);
      });
    });
    deliver();
    Epilogue(emitter_, layout_.threads, {place_.batch, first_query(), layout_.queries.rows, 0, layout_.width})
        .write([&](const Index& row, const Index& column, int count) { return merged(row, column, count); });
    return place_.count;
  }

 private:
  /// One of the lane's queries.
  struct Row {
    /// Within the tile.
    Value number;
    Index query;
    Partial peak;
    Partial total;
  };
  struct Mask {
    ExprId is_key;
    ExprId keep;
    ExprId bias;
  };

  Index first_query() const { return place_.row_tile * layout_.queries.rows; }
  LaneSet lanes_of_a_row() const { return {layout_.threads, deal_.lanes, 1}; }

  void place_subgroup() {
    const Value subgroup = code_.make(Op::Subgroup);
    top_ = code_.let("top", subgroup % tiling_.row_subgroups * units_.rows);
    key_subgroup_ =
        tiling_.key_subgroups == 1 ? 0 : code_.let("key_subgroup", subgroup / tiling_.row_subgroups);
    lane_ = emitter_.declare_index(code_.thread() % deal_.lanes, deal_.lanes);
    matrix_rows_ = MatrixRows::make(emitter_, array_, subgroup * deal_.scratch + layout_.scratch_start);
  }

  std::unique_ptr<Pipeline> make_pipeline() {
    const auto key_of = [this](const Index& step, const Index& row) {
      return step * layout_.keys.rows + row;
    };
    return Pipeline::make(
        emitter_, {.threads = layout_.threads,
                   .streams = {{{attention_.keys, kKey, kDepth}, place_.batch, layout_.keys, key_of},
                               {{attention_.values, kKey, kColumn}, place_.batch, layout_.values, key_of}},
                   .step_limit = ceil_div(kernel_.extents[kKey], layout_.keys.rows),
                   .ring = layout_.ring,
                   .array = array_,
                   .start = layout_.queries.size()});
  }

  Value cleared_sums(std::string_view name, int columns) {
    const Value sums = code_.registers(name, Type::SumMatrix, columns / units_.columns);
    code_.unrolled(columns / units_.columns, [&](Value j) { code_.emit(Op::ClearMatrix, {sums[j]}); });
    return sums;
  }

  void declare_running_softmax() {
    const int apart = units_.rows / deal_.rows;
    for (int i = 0; i < deal_.rows; ++i) {
      const Value number = code_.let("row", top_ + code_.thread() / deal_.lanes % apart + i * apart);
      const Index query = first_query() + emitter_.declare_index(number, layout_.queries.rows);
      rows_.push_back({number,
                       emitter_.clamp(query, kernel_.extents[kRow]).index,
                       {code_.variable("peak", minus_infinity(code_)), DType::Float32, ir::ReduceOp::Max},
                       {code_.variable("total", code_.real(0)), DType::Float32, ir::ReduceOp::Sum}});
    }
    sums_ = cleared_sums("sums", layout_.width);
  }

  void attend(const Index& first_key, const SharedTile& keys, const SharedTile& values) {
    std::vector<std::vector<Mask>> masks;
    for (const Row& row : rows_) masks.push_back(start_masks(row, first_key));
    MatrixRows::Elements elements = matrix_rows_->read(multiply_by_keys(keys), tiling_.keys);
    std::vector<Value> decays;
    for (std::size_t i = 0; i < rows_.size(); ++i)
      decays.push_back(to_weights(rows_[i], masks[i], elements[i]));
    matrix_rows_->scale(sums_, layout_.width, decays);
    multiply_by_values(elements, values);
  }

  /// Those of the lane's keys.
  std::vector<Mask> start_masks(const Row& row, const Index& first_key) {
    std::vector<Mask> masks;
    std::vector<ExprId> roots;
    for (int i = 0; i < tiling_.keys / deal_.lanes; ++i) {
      const Index key = first_key + (lane_ + i / deal_.run * deal_.lanes) * deal_.run + i % deal_.run;
      const ExprId is_key = emitter_.is_inside(key, kKey);
      schedule::Substitution point =
          emitter_.at({{kBatch, place_.batch}, {kRow, row.query}, {kKey, key}}, is_key);
      masks.push_back({is_key, point(attention_.keep), point(attention_.bias)});
      roots.insert(roots.end(), {masks.back().keep, masks.back().bias});
    }
    emitter_.start_loads(roots);
    return masks;
  }

  int depth_of_matrix() const { return units_.depth / 8 * layout_.per_chunk; }

  void multiply(Value sums, Value left, Value right) {
    code_.emit(dtype_ == DType::Float32 ? Op::MultiplyInParts : Op::MultiplyMatrices, {sums, left, right},
               dtype_);
  }

  Value multiply_by_keys(const SharedTile& keys) {
    const SharedTile queries{array_, 0, layout_.queries};
    const Value products = cleared_sums("products", tiling_.keys);
    // A load as half precision rounds nothing.
    const DType loaded = dtype_ == DType::Float32 ? DType::Float16 : dtype_;
    code_.unrolled(layout_.depth / depth_of_matrix(), [&](Value slice) {
      const Value chunk = slice * (units_.depth / 8);
      const Value a = code_.registers("a", Type::LeftMatrix);
      load_matrix(code_, Op::LoadMatrix, a, queries, top_, chunk, loaded);
      code_.unrolled(tiling_.keys / units_.columns, [&](Value j) {
        const Value b = code_.registers("b", Type::RightMatrix);
        load_matrix(code_, Op::LoadMatrix, b, keys, key_subgroup_ * tiling_.keys + j * units_.columns, chunk,
                    loaded);
        multiply(products[j], a, b);
      });
    });
    return products;
  }

  /// Turns a row's products into weights, and returns the factor that brings its sums to the new peak.
  Value to_weights(const Row& row, const std::vector<Mask>& masks, std::vector<Value>& elements) {
    const Value old_peak = code_.let("old_peak", row.peak.variable);
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const Value score = score_of(emitter_, elements[i], masks[i].keep, masks[i].bias);
      elements[i] =
          code_.let("score", code_.select(emitter_.value(masks[i].is_key), score, minus_infinity(code_)));
      row.peak.fold_in(code_, elements[i]);
    }
    combine_lanes(emitter_, lanes_of_a_row(), {&row.peak, 1});
    const Value shift = shift_for(code_, row.peak.variable);
    const Value decay = code_.let("decay", weight_of(code_, old_peak, shift));
    code_.assign(row.total.variable, row.total.variable * decay);
    for (Value& element : elements) {
      element = code_.let("weight", weight_of(code_, element, shift));
      row.total.fold_in(code_, element);
    }
    return decay;
  }

  void multiply_by_values(const MatrixRows::Elements& weights, const SharedTile& values) {
    for (int block = 0; block < tiling_.keys / deal_.block; ++block) {
      const Value a = matrix_rows_->to_left(weights, block, dtype_);
      for (int slice = 0; slice < deal_.block / depth_of_matrix(); ++slice) {
        const Value key = key_subgroup_ * tiling_.keys + (block * deal_.block + slice * depth_of_matrix());
        code_.unrolled(layout_.width / units_.columns, [&](Value j) {
          const Value b = code_.registers("b", Type::RightMatrix);
          load_matrix(code_, Op::LoadMatrixByDepth, b, values, key, j * (units_.columns / layout_.per_chunk),
                      dtype_);
          multiply(sums_[j], a[slice], b);
        });
      }
    }
  }

  Value result_row(Value part, Value row) const {
    return (part * layout_.queries.rows + row) * layout_.result_pitch;
  }

  void deliver() {
    if (layout_.ring.stages > 0) code_.emit(Op::SyncWorkgroup);
    matrix_rows_->store(sums_, layout_.width, result_row(key_subgroup_, top_), layout_.result_pitch);
    for (const Row& row : rows_) {
      combine_lanes(emitter_, lanes_of_a_row(), {&row.total, 1});
      code_.when(emitter_.index(lane_) == 0, [&] {
        const Value pair = pack(code_, DType::Float32, std::array{row.peak.variable, row.total.variable});
        code_.emit(Op::StoreShared,
                   {array_, result_row(key_subgroup_, row.number) * 4 + layout_.width, pair});
      });
    }
    code_.emit(Op::SyncWorkgroup);
  }

  /// Results, from the parts that the subgroups along the keys delivered.
  std::vector<Value> merged(const Index& tile_row, const Index& tile_column, int count) {
    const Value row = emitter_.index(tile_row);
    const Value column = emitter_.index(tile_column);
    std::vector<std::vector<Value>> softmaxes;
    Value peak;
    for (int part = 0; part < tiling_.key_subgroups; ++part) {
      softmaxes.push_back(read_floats(code_, array_, result_row(part, row), layout_.width, 2));
      peak = part == 0 ? softmaxes[part][0] : maximum(code_, peak, softmaxes[part][0]);
    }
    const Value shift = shift_for(code_, code_.let("peak", peak));
    // The last of them is the total of the weights.
    std::vector<Value> sums(count + 1);
    for (int part = 0; part < tiling_.key_subgroups; ++part) {
      const Value weight = code_.let("weight", weight_of(code_, softmaxes[part][0], shift));
      std::vector<Value> terms = read_floats(code_, array_, result_row(part, row), column, count);
      terms.push_back(softmaxes[part][1]);
      for (int i = 0; i <= count; ++i) sums[i] = part == 0 ? terms[i] * weight : sums[i] + terms[i] * weight;
    }
    const Value total = code_.let("total", sums.back());
    const Value scale =
        code_.let("scale", unless_all_masked(emitter_, total, code_.make(Op::Reciprocal, {total})));
    sums.pop_back();
    for (Value& sum : sums) sum = sum * scale;
    return sums;
  }

  Emitter& emitter_;
  Builder& code_;
  const schedule::Kernel& kernel_;
  const schedule::Attention& attention_;
  DType dtype_;
  MatrixUnits units_;
  MatrixRows::Deal deal_;
  AttentionTiling tiling_;
  AttentionLayout layout_;
  TilePlace place_;
  Value array_;
  /// The subgroup's first row in the tile.
  Value top_;
  Value key_subgroup_;
  /// Among those that share a row.
  Index lane_;
  std::unique_ptr<MatrixRows> matrix_rows_;
  std::vector<Row> rows_;
  Value sums_;
};

}  // namespace

std::vector<Variant> tiled_attention_variants(const Context& context, const schedule::Kernel& kernel) {
  // The later ones are for devices with little shared memory.
  constexpr auto kForFewQueries = std::to_array<AttentionTiling>({{2, 4, 64},
                                                                  {2, 4, 32},
                                                                  {1, 4, 32},
                                                                  {1, 8, 16},
                                                                  {1, 8, 32},
                                                                  {2, 8, 32},
                                                                  {4, 2, 64},
                                                                  {2, 4, 16},
                                                                  {2, 2, 32},
                                                                  {1, 4, 16},
                                                                  {4, 1, 32},
                                                                  {2, 2, 16},
                                                                  {2, 1, 32},
                                                                  {2, 1, 16},
                                                                  {1, 1, 32},
                                                                  {1, 1, 16}});
  constexpr auto kForManyQueries = std::to_array<AttentionTiling>({{4, 1, 64},
                                                                   {8, 1, 64},
                                                                   {4, 2, 32},
                                                                   {4, 1, 32},
                                                                   {4, 1, 16},
                                                                   {8, 1, 32},
                                                                   {2, 1, 32},
                                                                   {2, 1, 16},
                                                                   {1, 1, 32},
                                                                   {1, 1, 16}});
  const Capabilities& device = context.device();
  const MatrixRows::Deal deal(context.target);
  const int64_t row_tiles = kernel.extents[kBatch].typical() * ceil_div(kernel.extents[kRow].typical(), 16);
  const bool has_few = row_tiles < 4 * int64_t{device.processor_count};
  using Tilings = std::span<const AttentionTiling>;
  std::vector<Variant> variants;
  const auto add = [&](const AttentionTiling& tiling, int threads) {
    variants.push_back(
        {fmt::format("attention, {}x{} subgroups of {} keys{}", tiling.row_subgroups, tiling.key_subgroups,
                     tiling.keys, tiling.is_alone ? ", alone" : ""),
         {threads},
         [tiling](Emitter& emitter) { return TiledAttentionWriter(emitter, tiling).write(); }});
  };
  for (AttentionTiling tiling : has_few ? Tilings(kForFewQueries) : Tilings(kForManyQueries)) {
    if (deal.lanes == 0 || variants.size() >= (has_few ? 8 : 5)) break;
    const AttentionLayout layout(context, kernel, tiling);
    if (layout.threads > device.max_workgroup_size || tiling.keys % deal.block != 0 ||
        layout.size * kChunkBytes > device.shared_memory_bytes) {
      continue;
    }
    add(tiling, layout.threads);
    tiling.is_alone = variants.size() == 1 && context.target.overlaps_launches &&
                      row_tiles <= int64_t{device.processor_count} * tiling.row_subgroups &&
                      2 * layout.size * kChunkBytes <= device.shared_memory_bytes;
    if (tiling.is_alone) add(tiling, layout.threads);
  }
  return variants;
}

}  // namespace ingot::gpu
