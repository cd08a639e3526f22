#include "gpu/writers/epilogue.h"

#include <algorithm>
#include <numeric>

namespace ingot::gpu {
namespace {

constexpr int64_t kMostUnrolledRounds = 8;

}  // namespace

Emitter::Guarded guard_vector(Emitter& emitter, const Index& column, int vector) {
  const Size columns = emitter.kernel().extents[kColumn];
  const Index wanted = column / vector;
  const Size vectors = columns / vector;
  // Wrapping lets the index simplify, but by an extent that varies it would take a division.
  if (!columns.is_constant()) return emitter.clamp(wanted, vectors);
  return {wanted % vectors, emitter.body().in_range(wanted, vectors)};
}

Epilogue::Epilogue(Emitter& emitter, int threads, Tile tile)
    : emitter_(emitter),
      threads_(threads),
      tile_(std::move(tile)),
      vector_(static_cast<int>(std::gcd(emitter.kernel().extents[kColumn].granule(), 8))),
      thread_(emitter.declare_index(emitter.code().thread(), threads)) {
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
  Read read{item / across % tile_.rows, item % across * vector_};
  const Emitter::Guarded row = emitter_.clamp(tile_.first_row + read.row, extents[kRow]);
  const Emitter::Guarded place = guard_vector(emitter_, tile_.first_column + read.column, vector_);
  const ExprId valid =
      body.both(body.both(row.valid, place.valid), body.in_range(item, int64_t{tile_.rows} * across));
  for (int lane = 0; lane < vector_; ++lane) {
    const Index column = place.index * vector_ + lane;
    read.results.push_back(emitter_.code().reserve("result", Type::Float, Variable::Kind::Constant));
    const ExprId result = emitter_.expr_for(DType::Float32, read.results.back());
    for (schedule::Store& store :
         emitter_.stores_at({{kBatch, tile_.batch}, {kRow, row.index}, {kColumn, column}}, result, valid)) {
      stores_.push_back(std::move(store));
    }
  }
  reads_.push_back(read);
}

void Epilogue::write_planned(const Reader& reader) {
  const std::size_t per_round = stores_.size() / reads_.size();
  for (std::size_t round = 0; round < reads_.size(); ++round) {
    const Read& read = reads_[round];
    const std::vector<Value> results = reader(read.row, read.column, vector_);
    for (int lane = 0; lane < vector_; ++lane) emitter_.code().declare(read.results[lane], results[lane]);
    emitter_.store(std::span(stores_).subspan(round * per_round, per_round));
  }
}

void Epilogue::write(const Reader& reader) {
  if (rounds_ <= kMostUnrolledRounds) return write_planned(reader);
  emitter_.loop(rounds_, [&](const Index& round) {
    plan_round(round);
    write_planned(reader);
  });
}

std::vector<Value> read_floats(Builder& code, Value array, Value first, Value column, int count) {
  std::vector<Value> floats;
  for (int done = 0; done < count; done += 4) {
    const Value words = code.let("words", count >= 4 ? array[first + column / 4 + done / 4]
                                                     : code.make(Op::LoadShared, {array, first * 4 + column},
                                                                 4 * count, words_type(4 * count)));
    for (int lane = 0; lane < std::min(count, 4); ++lane)
      floats.push_back(unpack(code, DType::Float32, words, lane));
  }
  return floats;
}

}  // namespace ingot::gpu
