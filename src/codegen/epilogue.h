#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/emitter.h"

namespace ingot::codegen {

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
  /// Writes statements that set the `count` floats of `array` to the results at this place in the tile.
  using Reader =
      std::function<void(const std::string& array, const Index& row, const Index& column, int count)>;
  void write(const Reader& reader);
  /// The results are the sum of `parts` tiles of floats, one after another from the start of a shared array
  /// of uvec4, with `pitch` of those to a row.
  void write_from(const std::string& shared, int pitch, int parts = 1);

 private:
  struct Read {
    std::string array;
    Index row;
    Index column;
  };
  void plan_round(const Index& round);

  Emitter& emitter_;
  int threads_;
  Tile tile_;
  int vector_;
  int64_t rounds_;
  Index thread_;
  std::vector<Read> reads_;
  std::vector<schedule::Store> stores_;
};

}  // namespace ingot::codegen
