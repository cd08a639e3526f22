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
  StagedTile(Emitter& emitter, int threads, TileStream stream, SharedTile place)
      : emitter_(emitter),
        code_(emitter.code()),
        threads_(threads),
        stream_(std::move(stream)),
        place_(place) {
    for (int first = 0; first < chunk_count(); first += threads)
      registers_.push_back(code_.variable("staged", zero_words(code_, kChunkBytes)));
  }

  void fetch(const Index& step) {
    const Index thread = emitter_.declare_index(code_.thread(), threads_);
    for (int pass = 0; pass < registers_.size(); ++pass) {
      const Index item = thread + int64_t{pass} * threads_;
      code_.assign(registers_[pass], load_chunk(chunk_elements(emitter_, stream_, step, item)));
    }
  }

  /// `shift` chunks past its place.
  void deposit(Value shift = 0) {
    const TileLayout& layout = place_.layout;
    for (int pass = 0; pass < registers_.size(); ++pass) {
      const Value item = code_.thread() + pass * threads_;
      code_.when((pass + 1) * threads_ > chunk_count() ? item < chunk_count() : true, [&] {
        for (int part = 0; part < layout.widening; ++part) {
          const Value index =
              place_.chunk_index(item / layout.chunks, item % layout.chunks * layout.widening + part);
          code_.assign(place_.array[index + shift],
                       layout.widening == 1 ? registers_[pass] : widened(registers_[pass], part));
        }
      });
    }
  }

 private:
  int chunk_count() const { return place_.layout.rows * place_.layout.chunks; }

  Value load_chunk(std::span<const ExprId> elements) {
    const std::vector<Emitter::VectorLoad> pieces = plain_loads(emitter_, elements);
    if (pieces.empty()) return pack(code_, dtype_of(emitter_, stream_), emitter_.values(elements));
    const auto bytes = kChunkBytes / std::ssize(pieces);
    std::vector<Value> words;
    for (const Emitter::VectorLoad& piece : pieces) {
      const Value loaded = code_.let("words", masked_load(code_, piece.address, bytes, piece.mask));
      if (bytes == kChunkBytes) return loaded;
      for (int word = 0; word < bytes / 4; ++word) words.push_back(word_of(code_, loaded, word));
    }
    return join_words(code_, words);
  }

  Value widened(Value chunk, int part) {
    std::vector<Value> floats(4);
    for (int i = 0; i < 4; ++i) floats[i] = unpack(code_, dtype_of(emitter_, stream_), chunk, 4 * part + i);
    return pack(code_, DType::Float32, floats);
  }

  Emitter& emitter_;
  Builder& code_;
  int threads_;
  TileStream stream_;
  SharedTile place_;
  std::vector<Value> registers_;
};

int stage_size(const Pipeline::Setup& setup) {
  int size = 0;
  for (const TileStream& stream : setup.streams) size += stream.layout.size();
  return size;
}

std::vector<SharedTile> tiles_of_stage(const Pipeline::Setup& setup, Value stage) {
  std::vector<SharedTile> tiles;
  int start = setup.start;
  for (const TileStream& stream : setup.streams) {
    tiles.push_back({setup.array, stage * stage_size(setup) + start, stream.layout});
    start += stream.layout.size();
  }
  return tiles;
}

/// Each lap fetches the next tiles into registers, and works on the last ones while they arrive.
class RegisterPipeline final : public Pipeline {
 public:
  RegisterPipeline(Emitter& emitter, Setup setup) : emitter_(emitter), setup_(std::move(setup)) {}

  void hold(const TileStream& stream, int start) override {
    held_.emplace_back(emitter_, setup_.threads, stream, SharedTile{setup_.array, start, stream.layout})
        .fetch(0);
  }

  void run(const Steps& steps, const Consumer& consume) override {
    Builder& code = emitter_.code();
    const std::vector<SharedTile> tiles = tiles_of_stage(setup_, 0);
    std::vector<StagedTile> staged;
    for (std::size_t i = 0; i < tiles.size(); ++i)
      staged.emplace_back(emitter_, setup_.threads, setup_.streams[i], tiles[i]);
    code.loop(0, steps.count + 1, 1, [&](Value lap) {
      code.when(lap < steps.count, [&] {
        const Index step = emitter_.declare_index(steps.first + lap, setup_.step_limit);
        for (StagedTile& tile : staged) tile.fetch(step);
      });
      const bool alternates = setup_.ring.alternates;
      const Value filled = alternates ? code.let("filled", lap % 2) : 0;
      code.when(lap > 0, [&] {
        consume(steps.first + lap - 1, alternates ? tiles_of_stage(setup_, filled ^ 1) : tiles, [] {});
      });
      if (!alternates) code.emit(Op::SyncWorkgroup);
      for (StagedTile& tile : held_) code.when(lap == 0, [&] { tile.deposit(); });
      code.when(lap < steps.count, [&] {
        for (StagedTile& tile : staged) tile.deposit(filled * stage_size(setup_));
        if (!alternates) code.emit(Op::SyncWorkgroup);
      });
      if (alternates) code.emit(Op::SyncWorkgroup);
    });
  }

 private:
  Emitter& emitter_;
  Setup setup_;
  std::vector<StagedTile> held_;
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
