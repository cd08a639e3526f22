#pragma once

#include <functional>
#include <vector>

#include "gpu/writers/emitter.h"

namespace ingot::gpu {

/// The stores of a tile of results that lie in shared memory, a few adjacent columns to a thread.
class Epilogue {
 public:
  struct Tile {
    Index batch;
    Index first_row;
    int rows;
    Index first_column;
    int columns;
  };
  Epilogue(Emitter& emitter, int threads, Tile tile);

  /// What the stores need, so that its loads can start before the results are there. Empty for a tile that
  /// takes a loop.
  std::vector<ExprId> roots() const { return roots_of(stores_); }
  int64_t rounds() const { return rounds_; }
  /// Gives `count` adjacent results from this place in the tile.
  using Reader = std::function<std::vector<Value>(const Index& row, const Index& column, int count)>;
  void write(const Reader& reader);

 private:
  struct Read {
    Index row;
    Index column;
    std::vector<Value> results;
  };
  void plan_round(const Index& round);
  void write_planned(const Reader& reader);

  Emitter& emitter_;
  int threads_;
  Tile tile_;
  int vector_;
  int64_t rounds_;
  Index thread_;
  std::vector<Read> reads_;
  std::vector<schedule::Store> stores_;
};

/// Which vector of a row of results starts at `column`. `vector` divides that and the row's length.
Emitter::Guarded guard_vector(Emitter& emitter, const Index& column, int vector);

/// `count` floats of a shared array of chunks, from `column` of the row that starts at the chunk `first`.
/// `count` is a power of two that divides `column`.
std::vector<Value> read_floats(Builder& code, Value array, Value first, Value column, int count);

}  // namespace ingot::gpu
