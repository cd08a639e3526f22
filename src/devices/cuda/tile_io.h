#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/epilogue.h"
#include "codegen/tiles.h"

// How the tensor-core kernels move tiles in and out.
namespace ingot::cuda {

using codegen::Emitter;
using codegen::Epilogue;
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

/// Gives an Epilogue its results through `object.read(results, row, column<extra_arguments>)`.
codegen::Epilogue::Reader reader_of(Emitter& emitter, const std::string& object,
                                    const std::string& extra_arguments = "");

}  // namespace ingot::cuda
