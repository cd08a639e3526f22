// Attention on workgroups that stay: a producer has the copy engine fetch queries, keys and values, and each
// team takes 64 queries through a running softmax in its registers.
#include "gpu/writers/attention.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/switches.h"
#include "gpu/writers/streamed/barriers.h"
#include "gpu/writers/streamed/boxes.h"
#include "gpu/writers/streamed/register_epilogue.h"
#include "gpu/writers/streamed/softmax.h"
#include "gpu/writers/visible_keys.h"

namespace ingot::gpu {
namespace {

struct TeamTiling {
  int teams;
  /// Of one step.
  int keys;
};

/// The boxes of one operand's stages, in a shared array of chunks.
struct Shelf {
  int start;
  int rows;
  int boxes;
  int stages;

  int box_size() const { return rows * kBoxChunks; }
  int stage_size() const { return boxes * box_size(); }
  int end() const { return start + stages * stage_size(); }
  Value box(Value stage, int number) const { return stage * stage_size() + (start + number * box_size()); }
};

struct TeamLayout {
  TeamLayout(const Context& context, const schedule::Kernel& kernel, const TeamTiling& tiling)
      : depth(static_cast<int>(round_up(kernel.extents[kDepth], 16))),
        width(static_cast<int>(round_up(kernel.extents[kColumn], 16))) {
    const auto boxes = [](int elements) { return static_cast<int>(ceil_div(elements, kBoxWidth)); };
    for (const auto& [query_stages, stages] : {std::pair{2, 4}, {2, 3}, {2, 2}, {1, 2}}) {
      queries = {0, tiling.teams * kWarpgroupRows, boxes(depth), query_stages};
      keys = {queries.end(), tiling.keys, boxes(depth), stages};
      values = {keys.end(), tiling.keys, boxes(width), stages};
      spans = values.end() + Barriers::kChunks;
      size = spans + query_stages;
      fits = size * kChunkBytes <= context.device().shared_memory_bytes;
      if (fits) break;
    }
  }

  int depth;
  int width;
  Shelf queries{};
  Shelf keys{};
  Shelf values{};
  /// A chunk for each stage of queries, in which the producer says which keys they see.
  int spans = 0;
  int size = 0;
  bool fits = false;
};

std::array<std::optional<Boxes>, 3> boxes_of(const schedule::Kernel& kernel, int queries, int keys) {
  const auto& attention = kernel.as<schedule::Attention>();
  return {Boxes::of(kernel, {attention.queries, kRow, kDepth}, {queries}),
          Boxes::of(kernel, {attention.keys, kKey, kDepth}, {keys}),
          Boxes::of(kernel, {attention.values, kKey, kColumn}, {keys})};
}

class StreamedAttentionWriter {
 public:
  StreamedAttentionWriter(Emitter& emitter, const TeamTiling& tiling)
      : emitter_(emitter),
        code_(emitter.code()),
        kernel_(emitter.kernel()),
        attention_(kernel_.as<schedule::Attention>()),
        dtype_(kernel_.body[attention_.queries].dtype),
        tiling_(tiling),
        layout_(emitter.context(), kernel_, tiling),
        row_tiles_(ceil_div(kernel_.extents[kRow], layout_.queries.rows)),
        tiles_(kernel_.extents[kBatch] * row_tiles_),
        workgroups_(std::min<int64_t>(tiles_.highest(), staying_workgroups(emitter.context().device()))),
        array_(code_.shared_array("tiles", Type::Words4, layout_.size)),
        barriers_(code_, array_, layout_.values.end()),
        queries_(stream_of(layout_.queries)),
        keys_(stream_of(layout_.keys)),
        values_(stream_of(layout_.values)),
        turns_(barriers_, tiling.teams) {}

  Size write() {
    barriers_.init(1);
    deal_jobs(
        code_, tiling_.teams, tiling_.teams == 2 ? 40 : 32,
        [&] { code_.when(code_.thread() < 32, [&] { produce(); }); }, [&](Value team) { consume(team); });
    return workgroups_;
  }

 private:
  struct Stream {
    Shelf shelf;
    StageRing ring;
    StageRing::Cursor cursor;
  };

  Stream stream_of(const Shelf& shelf) { return {shelf, {barriers_, {shelf.stages, 1, tiling_.teams}}}; }

  /// Under a causal mask the last rows take longest, so they go first, and the workgroups take the tiles of a
  /// round in one order and those of the next in the other. Otherwise neighbours share their keys.
  void for_tiles(const std::function<void(const TilePlace&)>& body) {
    for (Stream* stream : {&queries_, &keys_, &values_}) stream->cursor = stream->ring.start();
    const bool is_uneven =
        attention_.spans.end != kNoExpr && (kernel_.body.variables(attention_.spans.end) >> kRow & 1U) != 0;
    const Value batches = code_.size(kernel_.extents[kBatch]);
    const Value down = code_.size(row_tiles_);
    const auto tile_of = [&](Value round) {
      const Value own = emitter_.workgroup();
      return round * workgroups_ + code_.select(round % 2 == 0, own, (workgroups_ - 1) - own);
    };
    code_.loop_while(
        code_.integer(Type::Index, 0), [&](Value round) { return tile_of(round) < code_.size(tiles_); },
        [](Value round) { return round + 1; },
        [&](Value round) {
          const Value tile = code_.let("tile", tile_of(round));
          body({emitter_.declare_index(is_uneven ? tile % batches : tile / down, kernel_.extents[kBatch]),
                emitter_.declare_index(is_uneven ? down - 1 - tile / batches : tile % down, row_tiles_)});
        },
        Unrolling::None);
  }

  void fill(
      Stream& stream, const Boxes& boxes, Value first_row, const Builder::Block& before = [] {}) {
    const Value full = stream.ring.full(stream.cursor);
    stream.ring.await_empty(stream.cursor);
    before();
    code_.emit(Op::ArriveExpecting, {array_, full}, stream.shelf.stage_size() * kChunkBytes);
    for (int box = 0; box < stream.shelf.boxes; ++box)
      boxes.copy(emitter_, array_, full, stream.shelf.box(stream.cursor.stage, box), first_row,
                 box * kBoxWidth);
    stream.ring.advance(stream.cursor);
  }

  void produce() {
    auto boxes = boxes_of(kernel_, layout_.queries.rows, tiling_.keys);
    for_tiles([&](const TilePlace& place) {
      const VisibleKeys visible(emitter_, place, layout_.queries.rows);
      const Steps steps = visible.steps(tiling_.keys);
      code_.when(code_.thread() == 0, [&] {
        for (std::optional<Boxes>& operand : boxes) operand->select_batch(emitter_, place.batch);
        fill(queries_, *boxes[0], emitter_.index(place.row_tile * layout_.queries.rows), [&] {
          if (attention_.spans.first == kNoExpr) return;
          const auto word = [&](Value number) { return code_.convert(Type::UInt, number); };
          code_.assign(
              array_[queries_.cursor.stage + layout_.spans],
              code_.make(Op::MakeWords4, {word(visible.first), word(visible.end),
                                          word(visible.unbiased_first), word(visible.unbiased_end)}));
        });
        const auto fill_step = [&](Value step) {
          fill(keys_, *boxes[1], step * tiling_.keys);
          fill(values_, *boxes[2], step * tiling_.keys);
        };
        code_.loop(steps.first, steps.first + steps.count, 1, fill_step, Unrolling::None);
      });
      code_.emit(Op::SyncSubgroup);
    });
  }

  VisibleKeys keys_seen_from(const TilePlace& place) {
    if (attention_.spans.first == kNoExpr) return {emitter_, place, layout_.queries.rows};
    return {code_, code_.let("span", array_[queries_.cursor.stage + layout_.spans])};
  }

  void consume(Value team) {
    team_ = team;
    turns_.join(team);
    for_tiles([&](const TilePlace& place) {
      const Value thread = code_.thread();
      const Index top = place.row_tile * layout_.queries.rows +
                        emitter_.declare_index(team, tiling_.teams) * kWarpgroupRows +
                        emitter_.declare_index(thread / 32 % 4, 4) * 16 +
                        emitter_.declare_index(thread / 4 % 8, 8);
      const std::array rows{emitter_.clamp(top, kernel_.extents[kRow]),
                            emitter_.clamp(top + 8, kernel_.extents[kRow])};
      scores_ = code_.registers("scores", Type::Float, tiling_.keys / 2);
      weights_ = code_.registers("weights", Type::Words4, tiling_.keys / 16);
      sums_ = code_.registers("sums", Type::Float, layout_.width / 2);
      code_.unrolled(layout_.width / 2, [&](Value i) { code_.assign(sums_[i], 0); });
      queries_.ring.await_full(queries_.cursor);
      const VisibleKeys visible = keys_seen_from(place);
      const Steps steps = visible.steps(tiling_.keys);
      RegisterSoftmax softmax(emitter_, place.batch, rows, scores_, tiling_.keys, visible);

      in_turn([&] { start_scores(); });
      finish_scores(0, steps.count == 1);
      attend(steps, softmax);
      queries_.ring.advance(queries_.cursor);
      store(place, rows, softmax);
    });
  }

  /// A team's softmax runs beside its product with the values of the step before, and the other teams'
  /// products.
  void attend(const Steps& steps, RegisterSoftmax& softmax) {
    softmax.weigh(steps.first);
    round_weights();
    const auto take_step = [&](Value step) {
      in_turn([&] {
        start_scores();
        start_sums();
      });
      finish_scores(1, step + 1 == steps.count);
      softmax.weigh(steps.first + step);
      finish_sums();
      softmax.rescale(sums_, layout_.width);
      round_weights();
    };
    code_.loop(1, steps.count, 1, take_step, Unrolling::None);
    start_sums();
    finish_sums();
  }

  void in_turn(const Builder::Block& start) {
    turns_.take();
    start();
    turns_.pass();
  }

  void start_scores() {
    keys_.ring.await_full(keys_.cursor);
    const Value left = code_.let(
        "left", queries_.shelf.box(queries_.cursor.stage, 0) + team_ * (kWarpgroupRows * kBoxChunks));
    const Value right = code_.let("right", keys_.shelf.box(keys_.cursor.stage, 0));
    code_.emit(Op::BeginProducts);
    for (int chunk = 0; chunk < layout_.depth / 8; chunk += 2) {
      const int box = chunk / kBoxChunks;
      code_.emit(Op::MultiplyTiles,
                 {scores_, array_, left + box * queries_.shelf.box_size(),
                  right + box * keys_.shelf.box_size(), chunk % kBoxChunks, chunk > 0},
                 dtype_);
    }
    code_.emit(Op::CommitProducts);
  }

  void finish_scores(int later_products, Value is_last) {
    code_.emit(Op::AwaitProducts, {}, later_products);
    code_.emit(Op::PinSums, {scores_});
    keys_.ring.release(keys_.cursor.stage);
    keys_.ring.advance(keys_.cursor);
    code_.when(is_last, [&] { queries_.ring.release(queries_.cursor.stage); });
  }

  /// Sums and left matrices have one layout, so this moves nothing between lanes.
  void round_weights() {
    code_.emit(Op::PinSums, {scores_});
    code_.unrolled(tiling_.keys / 16, [&](Value slice) {
      std::vector<Value> elements(8);
      for (int i = 0; i < 8; ++i) elements[i] = scores_[slice * 8 + i];
      code_.assign(weights_[slice], pack(code_, dtype_, elements));
    });
    code_.emit(Op::PinSums, {sums_});
  }

  void start_sums() {
    values_.ring.await_full(values_.cursor);
    const Value right = code_.let("right", values_.shelf.box(values_.cursor.stage, 0));
    code_.emit(Op::BeginProducts);
    code_.unrolled(tiling_.keys / 16, [&](Value slice) {
      code_.emit(
          Op::MultiplyByTile,
          {sums_, array_, weights_[slice], right + slice * (16 * kBoxChunks), values_.shelf.box_size()},
          dtype_);
    });
    code_.emit(Op::CommitProducts);
  }

  void finish_sums() {
    code_.emit(Op::AwaitProducts, {}, 0);
    code_.emit(Op::PinSums, {sums_});
    values_.ring.release(values_.cursor.stage);
    values_.ring.advance(values_.cursor);
  }

  /// Neighbouring lanes swap two columns, which leaves each with a run of four.
  void store(const TilePlace& place, std::span<const Emitter::Guarded> rows, RegisterSoftmax& softmax) {
    const std::array factors = softmax.final_factors();
    const Value is_odd = code_.let("is_odd", code_.thread() % 2 == 1);
    const Index first = emitter_.declare_index(code_.thread() % 2 * 2 + code_.thread() / 2 % 2, 4) * 4;
    RegisterEpilogue epilogue(emitter_, place.batch, 4);
    for (int block = 0; block < layout_.width / 16; ++block) {
      epilogue.add(rows, first + block * 16, [=, this](int row) {
        std::vector<Value> run(4);
        for (int i = 0; i < 2; ++i) {
          const Value low = code_.let("low", sums_[block * 8 + row * 2 + i] * factors[row]);
          const Value high = code_.let("high", sums_[block * 8 + row * 2 + i + 4] * factors[row]);
          const Value other =
              code_.let("other", code_.make(Op::ShuffleXor, {code_.select(is_odd, low, high), 1}));
          run[i] = code_.select(is_odd, other, low);
          run[i + 2] = code_.select(is_odd, high, other);
        }
        return run;
      });
    }
    epilogue.start_loads(tiling_.keys / 2);
    epilogue.write();
  }

  Emitter& emitter_;
  Builder& code_;
  const schedule::Kernel& kernel_;
  const schedule::Attention& attention_;
  DType dtype_;
  TeamTiling tiling_;
  TeamLayout layout_;
  Size row_tiles_;
  Size tiles_;
  int64_t workgroups_;
  Value array_;
  Barriers barriers_;
  Stream queries_;
  Stream keys_;
  Stream values_;
  Turns turns_;
  Value team_;
  Value scores_;
  Value weights_;
  Value sums_;
};

/// A step takes each team about as long as its softmax, of which a third team hides more.
double estimated_cycles(const schedule::Kernel& kernel, const TeamTiling& tiling, int processors) {
  const auto typical = [&](schedule::Variable variable) { return kernel.extents[variable].typical(); };
  const int64_t tiles = typical(kBatch) * ceil_div(typical(kRow), tiling.teams * kWarpgroupRows);
  const double products = static_cast<double>(typical(kDepth) + typical(kColumn)) / 32;
  const double softmax = tiling.teams == 2 ? 7 : 5.5;
  const double step = tiling.teams * (tiling.keys * std::max(products, softmax) + 150);
  return static_cast<double>(ceil_div(tiles, processors)) *
         (static_cast<double>(ceil_div(typical(kKey), tiling.keys)) * step + 2000);
}

}  // namespace

std::vector<Variant> streamed_attention_variants(const Context& context, const schedule::Kernel& kernel) {
  const auto boxes = boxes_of(kernel, 1, 1);
  if (!context.target.has_bulk_copies || !boxes[0] || !boxes[1] || !boxes[2]) return {};
  const int processors = context.device().processor_count;
  const int64_t rows = kernel.extents[kRow].typical();
  const int64_t tiles = kernel.extents[kBatch].typical() * ceil_div(rows, 2 * kWarpgroupRows);
  const bool is_large =
      rows > kWarpgroupRows && tiles >= processors / (kernel.extents[kKey].typical() > 256 ? 3 : 2);
  if (!is_large && !is_disabled("thresholds")) return {};
  std::vector<Variant> variants;
  for (const TeamTiling& tiling : {TeamTiling{2, 128}, {3, 128}, {3, 64}, {2, 64}}) {
    const TeamLayout layout(context, kernel, tiling);
    const int registers = layout.width / 2 + tiling.keys * 3 / 4 + 32;
    if (!layout.fits || registers > (tiling.teams == 2 ? 232 : 160)) continue;
    variants.push_back(
        {fmt::format("streamed attention, {} teams, {} keys", tiling.teams, tiling.keys),
         {(tiling.teams + 1) * kWarpgroupThreads},
         [tiling](Emitter& emitter) { return StreamedAttentionWriter(emitter, tiling).write(); },
         estimated_cycles(kernel, tiling, processors)});
  }
  std::stable_sort(variants.begin(), variants.end(),
                   [](const Variant& a, const Variant& b) { return a.cycles < b.cycles; });
  return variants;
}

}  // namespace ingot::gpu
