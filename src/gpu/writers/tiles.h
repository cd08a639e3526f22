#pragma once

#include <vector>

#include "gpu/writers/emitter.h"

// What the tiled kernels share.
namespace ingot::gpu {

/// The tile of a Contraction's or Attention's result that a workgroup computes.
struct TilePlace {
  Index batch;
  Index row_tile;
  Index column_tile;
  Size count;  // of tiles in all
};

/// Tiles with neighbouring numbers share their rows.
TilePlace place_tile(Emitter& emitter, Value tile, int64_t rows, int64_t columns);

/// One of a kernel's matrix operands: a function of kBatch and two more variables.
struct MatrixOperand {
  ExprId expr;
  schedule::Variable outer;
  schedule::Variable inner;
};

/// `count` elements of row `outer` from `inner` on. Those past the end of the row are 0.
std::vector<ExprId> operand_elements(Emitter& emitter, const MatrixOperand& operand, const Index& batch,
                                     const Index& outer, const Index& inner, int count,
                                     ExprId mask = kNoExpr);

}  // namespace ingot::gpu
