#include "gpu/writers/pipeline.h"

#include <algorithm>
#include <optional>

namespace ingot::gpu {
namespace {

DType dtype_of(Emitter& emitter, const TileStream& stream) {
  return emitter.kernel().body[stream.operand.expr].dtype;
}

/// The elements of the tile's chunk number `item`, counting row by row.
std::vector<ExprId> chunk_elements(Emitter& emitter, const TileStream& stream, const Index& step,
                                   const Index& item) {
  const TileLayout& layout = stream.layout;
  const int per_chunk = kChunkBytes / static_cast<int>(size_of(dtype_of(emitter, stream)));
  // Rows past the edge are masked: were they all to read one row, they would queue for its cache line.
  const Emitter::Guarded outer = emitter.clamp(stream.outer(step, item / layout.chunks % layout.rows),
                                               emitter.kernel().extents[stream.operand.outer]);
  const Index chunk = (stream.advances ? step * layout.chunks : 0) + item % layout.chunks;
  return operand_elements(emitter, stream.operand, stream.batch, outer.index, chunk * per_chunk, per_chunk,
                          outer.valid);
}

/// The fewest plain loads, of at least a word each, that make up a chunk; empty if it takes arithmetic.
std::vector<Emitter::VectorLoad> plain_loads(Emitter& emitter, std::span<const ExprId> elements) {
  for (std::size_t count = 1; count <= 4; count *= 2) {
    const std::size_t width = elements.size() / count;
    std::vector<Emitter::VectorLoad> pieces;
    for (std::size_t first = 0; first < elements.size(); first += width) {
      if (const auto piece = emitter.as_vector_load(elements.subspan(first, width))) pieces.push_back(*piece);
    }
    if (pieces.size() == count) return pieces;
  }
  return {};
}

/// A tile in registers, as chunks that nothing looks into, so that other work can go on while they arrive.
class StagedTile {
 public:
  StagedTile(Emitter& emitter, int threads, const TileStream& stream, const Index& step)
      : code_(emitter.code()), threads_(threads), dtype_(dtype_of(emitter, stream)) {
    const Index thread = emitter.declare_index(code_.thread(), threads);
    for (int first = 0; first < stream.layout.rows * stream.layout.chunks; first += threads)
      chunks_.push_back(load_chunk(emitter, chunk_elements(emitter, stream, step, thread + first)));
  }

  void deposit(const SharedTile& place) {
    const TileLayout& layout = place.layout;
    const int count = layout.rows * layout.chunks;
    for (int pass = 0; pass < chunks_.size(); ++pass) {
      const Value item = code_.thread() + pass * threads_;
      code_.when((pass + 1) * threads_ > count ? item < count : true, [&] {
        const Value chunk = code_.let("chunk", chunks_[pass]);
        for (int part = 0; part < layout.widening; ++part) {
          const Value index =
              place.chunk_index(item / layout.chunks, item % layout.chunks * layout.widening + part);
          code_.assign(place.array[index], layout.widening == 1 ? chunk : widened(chunk, part));
        }
      });
    }
  }

 private:
  /// A formula that is to be evaluated late. A mask applied at once would wait for the load.
  Value load_chunk(Emitter& emitter, std::span<const ExprId> elements) {
    const std::vector<Emitter::VectorLoad> pieces = plain_loads(emitter, elements);
    if (pieces.empty()) return pack(code_, dtype_, emitter.values(elements));
    const auto bytes = kChunkBytes / std::ssize(pieces);
    std::vector<Value> words;
    for (const Emitter::VectorLoad& piece : pieces) {
      const Value loaded =
          piece.safe_address
              ? code_.select(
                    piece.mask,
                    code_.let("words", code_.make(Op::Load, {*piece.safe_address}, bytes, words_type(bytes))),
                    zero_words(code_, bytes))
              : code_.let("words", masked_load(code_, piece.address, bytes, piece.mask));
      if (bytes == kChunkBytes) return loaded;
      for (int word = 0; word < bytes / 4; ++word) words.push_back(word_of(code_, loaded, word));
    }
    return join_words(code_, words);
  }

  Value widened(Value chunk, int part) {
    std::vector<Value> floats(4);
    for (int i = 0; i < 4; ++i) floats[i] = unpack(code_, dtype_, chunk, 4 * part + i);
    return pack(code_, DType::Float32, floats);
  }

  Builder& code_;
  int threads_;
  DType dtype_;
  std::vector<Value> chunks_;
};

std::vector<SharedTile> tiles_of_stage(const Pipeline::Setup& setup, Value stage) {
  int size = 0;
  for (const TileStream& stream : setup.streams) size += stream.layout.size();
  std::vector<SharedTile> tiles;
  int start = setup.start;
  for (const TileStream& stream : setup.streams) {
    tiles.push_back({setup.array, stage * size + start, stream.layout});
    start += stream.layout.size();
  }
  return tiles;
}

/// Each step fetches the next tiles into registers, and works on its own while they arrive. The loop has no
/// branch, at whose end a compiler would wait for them, so the last step fetches its own tiles again.
class RegisterPipeline final : public Pipeline {
 public:
  RegisterPipeline(Emitter& emitter, Setup setup) : emitter_(emitter), setup_(std::move(setup)) {}

  void hold(const TileStream& stream, int start) override {
    held_.emplace_back(StagedTile(emitter_, setup_.threads, stream, 0),
                       SharedTile{setup_.array, start, stream.layout});
  }

  void run(const Steps& steps, const Consumer& consume) override {
    Builder& code = emitter_.code();
    code.when(steps.count > 0, [&] {
      std::vector<StagedTile> first = fetch(steps.first);
      deposit(first);
      for (auto& [tile, place] : held_) tile.deposit(place);
    });
    code.emit(Op::SyncWorkgroup);
    const bool has_more = setup_.step_limit.highest() > 1;
    const auto take_step = [&](Value lap) {
      std::vector<StagedTile> next;
      if (has_more)
        next = fetch(steps.first + code.make(Op::Binary, {lap + 1, steps.count - 1}, ir::ElementOp::Min));
      consume(steps.first + lap, tiles_of_stage(setup_, 0), [] {});
      if (has_more) code.emit(Op::SyncWorkgroup);
      deposit(next);
      code.emit(Op::SyncWorkgroup);
    };
    code.loop(0, steps.count, 1, take_step, Unrolling::None);
  }

 private:
  std::vector<StagedTile> fetch(Value step) {
    const Index index = emitter_.declare_index(step, setup_.step_limit);
    std::vector<StagedTile> staged;
    for (const TileStream& stream : setup_.streams)
      staged.emplace_back(emitter_, setup_.threads, stream, index);
    return staged;
  }

  void deposit(std::span<StagedTile> staged) {
    const std::vector<SharedTile> places = tiles_of_stage(setup_, 0);
    for (std::size_t i = 0; i < staged.size(); ++i) staged[i].deposit(places[i]);
  }

  Emitter& emitter_;
  Setup setup_;
  std::vector<std::pair<StagedTile, SharedTile>> held_;
};

/// Copies go straight to a ring of buffers, some steps ahead. What is no plain load passes through registers.
class AsyncPipeline final : public Pipeline {
 public:
  AsyncPipeline(Emitter& emitter, Setup setup)
      : emitter_(emitter), code_(emitter.code()), setup_(std::move(setup)) {}

  void hold(const TileStream& stream, int start) override {
    copy_tile(emitter_, setup_.threads, stream, 0, {setup_.array, start, stream.layout});
  }

  void start_early(std::size_t stream, const Steps& steps) override {
    early_stream_ = stream;
    code_.loop(
        0, code_.make(Op::Binary, {steps.count, setup_.ring.ahead}, ir::ElementOp::Min), 1,
        [&](Value step) { copy_step(steps.first + step, step, [&](std::size_t i) { return i == stream; }); },
        Unrolling::None);
  }

  void start(const Steps& steps) override {
    const auto start_step = [&](Value step) {
      code_.when(step < steps.count, [&] {
        copy_step(steps.first + step, step, [&](std::size_t i) { return i != early_stream_; });
      });
      code_.emit(Op::CommitCopies);
    };
    code_.loop(0, setup_.ring.ahead, 1, start_step, Unrolling::None);
  }

  void run(const Steps& steps, const Consumer& consume) override {
    const Ring& ring = setup_.ring;
    const Value stage = code_.variable("stage", 0);
    const Value free_stage = code_.variable("free_stage", ring.ahead % ring.stages);
    const auto take_step = [&](Value step) {
      code_.emit(Op::AwaitCopies, {}, ring.ahead - 1);
      if (ring.feeds_warpgroups) code_.emit(Op::PublishCopies);
      code_.emit(Op::SyncWorkgroup);
      consume(steps.first + step, tiles_of_stage(setup_, stage), [&] {
        code_.when(ring.ahead < ring.stages ? step + ring.ahead < steps.count : false, [&] {
          copy_step(steps.first + step + ring.ahead, free_stage, [](std::size_t) { return true; });
        });
        code_.emit(Op::CommitCopies);
      });
      for (const Value counter : {stage, free_stage})
        code_.assign(counter, code_.select(counter + 1 == ring.stages, 0, counter + 1));
    };
    code_.loop(0, steps.count, 1, take_step, Unrolling::None);
  }

 private:
  void copy_step(Value step, Value stage, const std::function<bool(std::size_t stream)>& is_wanted) {
    const Index index = emitter_.declare_index(step, setup_.step_limit);
    const std::vector<SharedTile> tiles = tiles_of_stage(setup_, stage);
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      if (is_wanted(i)) copy_tile(emitter_, setup_.threads, setup_.streams[i], index, tiles[i]);
    }
  }

  Emitter& emitter_;
  Builder& code_;
  Setup setup_;
  std::optional<std::size_t> early_stream_;
};

}  // namespace

bool copy_tile(Emitter& emitter, int threads, const TileStream& stream, const Index& step,
               const SharedTile& tile) {
  Builder& code = emitter.code();
  bool is_async = true;
  const auto copy_chunk = [&](const Index& item) {
    const std::vector<ExprId> elements = chunk_elements(emitter, stream, step, item);
    const Value row = emitter.index(item / tile.layout.chunks);
    const Value index = tile.chunk_index(row, emitter.index(item % tile.layout.chunks));
    const std::vector<Emitter::VectorLoad> pieces = plain_loads(emitter, elements);
    is_async &= !pieces.empty();
    if (pieces.empty())
      code.assign(tile.array[index], pack(code, dtype_of(emitter, stream), emitter.values(elements)));
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      code.emit(Op::CopyAsync,
                {tile.array, index * 4 + i * 4 / pieces.size(), pieces[i].address, pieces[i].mask},
                kChunkBytes / pieces.size());
    }
  };
  const int items = tile.layout.rows * tile.layout.chunks;
  const Index thread = emitter.declare_index(code.thread(), threads);
  for (int first = 0; first < items; first += threads) {
    code.when(first + threads > items ? code.thread() < items - first : true,
              [&] { copy_chunk(thread + first); });
  }
  return is_async;
}

std::unique_ptr<Pipeline> Pipeline::make(Emitter& emitter, Setup setup) {
  if (setup.ring.stages > 0) return std::make_unique<AsyncPipeline>(emitter, std::move(setup));
  return std::make_unique<RegisterPipeline>(emitter, std::move(setup));
}

}  // namespace ingot::gpu
