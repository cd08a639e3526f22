#include "codegen/epilogue.h"

#include <numeric>

namespace ingot::codegen {
namespace {

constexpr int64_t kMostUnrolledRounds = 8;

}  // namespace

Epilogue::Epilogue(Emitter& emitter, int threads, Tile tile)
    : emitter_(emitter),
      threads_(threads),
      tile_(std::move(tile)),
      vector_(static_cast<int>(std::gcd(emitter.context().granule(emitter.kernel(), schedule::kColumn), 8))),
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
  const int64_t vectors = extents[schedule::kColumn] / vector_;
  // Wrapping lets the index simplify, but then the text depends on the extent.
  const Emitter::Guarded place = emitter_.context().varies(emitter_.kernel(), schedule::kColumn)
                                     ? emitter_.clamp(wanted, vectors)
                                     : Emitter::Guarded{wanted % vectors, body.in_range(wanted, vectors)};
  const ExprId valid =
      body.both(body.both(row.valid, place.valid), body.in_range(item, int64_t{tile_.rows} * across));
  for (int lane = 0; lane < vector_; ++lane) {
    const Index column = place.index * vector_ + lane;
    const ExprId result = emitter_.named(DType::Float32, fmt::format("{}[{}]", read.array, lane));
    for (schedule::Store& store : emitter_.stores_at(
             {{schedule::kBatch, tile_.batch}, {schedule::kRow, row.index}, {schedule::kColumn, column}},
             result, valid)) {
      stores_.push_back(std::move(store));
    }
  }
  reads_.push_back(read);
}

void Epilogue::write(const Reader& reader) {
  const bool loops = rounds_ > kMostUnrolledRounds;
  if (loops) plan_round(emitter_.open_loop(rounds_));
  const std::size_t per_round = stores_.size() / reads_.size();
  for (std::size_t round = 0; round < reads_.size(); ++round) {
    const Read& read = reads_[round];
    emitter_.source().line("float {}[{}];", read.array, vector_);
    reader(read.array, read.row, read.column, vector_);
    emitter_.store(std::span(stores_).subspan(round * per_round, per_round));
  }
  if (loops) emitter_.close();
}

void Epilogue::write_from(const std::string& shared, int pitch, int parts) {
  Source& source = emitter_.source();
  write([&](const std::string& results, const Index& row, const Index& column, int count) {
    const std::string first = emitter_.index(row * pitch + column / 4);
    const std::string lane = emitter_.index(column % 4);
    source.open(fmt::format("UNROLL for (int part = 0; part < {}; ++part)", parts));
    for (int i = 0; i < count; ++i) {
      if (i % 4 == 0) {
        source.line("const vec4 quad{0} = as_floats({1}[int({2}) + part * {3} + {0}]);", i / 4, shared, first,
                    tile_.rows * pitch);
      }
      source.line("const float lane{} = lane_of(quad{}, int({}) + {});", i, i / 4, lane, i % 4);
      source.line("{0}[{1}] = part == 0 ? lane{1} : {0}[{1}] + lane{1};", results, i);
    }
    source.close();
  });
}

}  // namespace ingot::codegen
