#include "devices/cuda/tile_io.h"

#include <numeric>

#include "codegen/scalar_text.h"

namespace ingot::cuda {
namespace {

using codegen::kNoExpr;

constexpr int kChunkBytes = 16;
constexpr int64_t kMostUnrolledRounds = 8;

bool copy_chunk_async(Emitter& emitter, std::span<const ExprId> elements, const std::string& destination) {
  for (int bytes = kChunkBytes; bytes >= 4; bytes /= 2) {
    const std::size_t width = elements.size() * bytes / kChunkBytes;
    std::vector<Emitter::VectorLoad> pieces;
    for (std::size_t first = 0; first < elements.size(); first += width) {
      if (auto piece = emitter.as_vector_load(elements.subspan(first, width)))
        pieces.push_back(std::move(*piece));
    }
    if (pieces.size() * bytes != kChunkBytes) continue;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      emitter.source().line("copy_async<{}>({} + {}, {}, {});", bytes, destination, i * bytes,
                            pieces[i].address, pieces[i].mask);
    }
    return true;
  }
  return false;
}

void copy_tile(Emitter& emitter, int threads, const OperandTile& tile) {
  const DType dtype = emitter.kernel().body[tile.operand.expr].dtype;
  const int per_chunk = kChunkBytes / static_cast<int>(size_of(dtype));
  const int items = tile.rows * tile.chunks;
  const Index thread = emitter.declare_index("thread", threads);
  for (int first = 0; first < items; first += threads) {
    const Index item = thread + first;
    ExprId inside = kNoExpr;
    if (first + threads > items) {
      inside = emitter.body().in_range(item, items);
      emitter.open(fmt::format("if ({})", emitter.value(inside)));
    }
    const Index row = item / tile.chunks;
    const Index chunk = item % tile.chunks;
    // Rows past the edge are masked: were they all to read one row, they would queue for its cache line.
    const Emitter::Guarded outer =
        emitter.clamp(tile.first_row + row, emitter.kernel().extents[tile.operand.outer]);
    const std::vector<ExprId> elements =
        codegen::operand_elements(emitter, tile.operand, tile.batch, outer.index,
                                  tile.first_element + chunk * per_chunk, per_chunk, outer.valid);
    const std::string row_text = emitter.index(row);
    const std::string destination = "tile + " + tile.place(row_text, emitter.index(chunk));
    if (!copy_chunk_async(emitter, elements, destination)) {
      emitter.evaluate(elements);
      std::vector<std::string> values;
      for (const ExprId element : elements) values.push_back(emitter.value(element));
      emitter.source().line("store_shared({}, {});", destination, codegen::pack_text(dtype, values));
    }
    if (inside != kNoExpr) emitter.close();
  }
}

}  // namespace

void write_tile_loader(Emitter& emitter, const std::string& name, int threads, int64_t steps,
                       const std::function<OperandTile(const Index& step)>& tile) {
  emitter.open(fmt::format("const auto {} = [&](int step, uint tile)", name));
  copy_tile(emitter, threads, tile(emitter.declare_index("step", steps)));
  emitter.close(";");
}

Epilogue::Epilogue(Emitter& emitter, int threads, Tile tile)
    : emitter_(emitter),
      threads_(threads),
      tile_(std::move(tile)),
      vector_(static_cast<int>(std::gcd(emitter.kernel().extents[schedule::kColumn], 8))),
      thread_(emitter.declare_index("thread", threads)) {
  // A small tile is done soonest when every thread has a part in it.
  while (vector_ > 2 && tile_.rows * tile_.columns < threads * vector_) vector_ /= 2;
  rounds_ = ceil_div(tile_.rows * tile_.columns / vector_, threads);
  for (int64_t round = 0; rounds_ <= kMostUnrolledRounds && round < rounds_; ++round) plan_round(round);
}

void Epilogue::plan_round(const Index& round) {
  const auto& extents = emitter_.kernel().extents;
  schedule::Body& body = emitter_.body();
  const int across = tile_.columns / vector_;
  const Index item = round * threads_ + thread_;
  const Read read{emitter_.source().new_name('r'), item / across % tile_.rows, item % across * vector_};
  const Emitter::Guarded row = emitter_.clamp(tile_.first_row + read.row, extents[schedule::kRow]);
  const Index wanted = (tile_.first_column + read.column) / vector_;
  const ExprId has_column = body.in_range(wanted, extents[schedule::kColumn] / vector_);
  const ExprId valid =
      body.both(body.both(row.valid, has_column), body.in_range(item, int64_t{tile_.rows} * across));
  for (int lane = 0; lane < vector_; ++lane) {
    const Index column = wanted % (extents[schedule::kColumn] / vector_) * vector_ + lane;
    const ExprId result = emitter_.named(DType::Float32, fmt::format("{}[{}]", read.array, lane));
    for (schedule::Store& store : emitter_.stores_at(
             {{schedule::kBatch, tile_.batch}, {schedule::kRow, row.index}, {schedule::kColumn, column}},
             result, valid)) {
      stores_.push_back(std::move(store));
    }
  }
  reads_.push_back(read);
}

void Epilogue::write(const std::string& reader, const std::string& extra_arguments) {
  const bool loops = rounds_ > kMostUnrolledRounds;
  if (loops) plan_round(emitter_.open_loop(rounds_));
  const std::size_t per_round = stores_.size() / reads_.size();
  for (std::size_t round = 0; round < reads_.size(); ++round) {
    const Read& read = reads_[round];
    const std::string row = emitter_.index(read.row);
    const std::string column = emitter_.index(read.column);
    emitter_.source().line("float {}[{}];", read.array, vector_);
    emitter_.source().line("{}.read({}, {}, {}{});", reader, read.array, row, column, extra_arguments);
    emitter_.store(std::span(stores_).subspan(round * per_round, per_round));
  }
  if (loops) emitter_.close();
}

}  // namespace ingot::cuda
