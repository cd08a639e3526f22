#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/tiles.h"

// How the tensor-core kernels move tiles in and out.
namespace ingot::cuda {

using codegen::Emitter;
using codegen::ExprId;
using codegen::Index;

/// A tile of an operand, in rows of 16-byte chunks.
struct OperandTile {
  codegen::MatrixOperand operand;
  Index batch;
  Index first_row;
  int rows;
  Index first_element;
  int chunks;
  /// Source text for the byte offset of a chunk in shared memory.
  std::function<std::string(const std::string& row, const std::string& chunk)> place;
};

/// Declares the lambda `name(step, shared address)`, which starts copying `tile(step)` with all threads. What
/// is a plain load goes through cp.async, and anything else through registers.
void write_tile_loader(Emitter& emitter, const std::string& name, int threads, int64_t steps,
                       const std::function<OperandTile(const Index& step)>& tile);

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
  std::vector<ExprId> roots() const { return codegen::roots_of(stores_); }
  int64_t rounds() const { return rounds_; }
  /// `reader` is the object whose `read(results, row, column<extra_arguments>)` gives the results.
  void write(const std::string& reader, const std::string& extra_arguments = "");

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

}  // namespace ingot::cuda
