#include "gpu/writers/tiles.h"

namespace ingot::gpu {

TilePlace place_tile(Emitter& emitter, Value tile, int64_t rows, int64_t columns) {
  const auto& extents = emitter.kernel().extents;
  const Size row_tiles = ceil_div(extents[kRow], rows);
  const Size column_tiles = ceil_div(extents[kColumn], columns);
  const Value across = emitter.code().size(column_tiles);
  const Value down = emitter.code().size(row_tiles);
  const Value band = tile / across;
  TilePlace place{.count = extents[kBatch] * row_tiles * column_tiles};
  place.column_tile = emitter.declare_index(tile % across, column_tiles);
  place.row_tile = emitter.declare_index(band % down, row_tiles);
  place.batch = emitter.declare_index(band / down, extents[kBatch]);
  return place;
}

std::vector<ExprId> operand_elements(Emitter& emitter, const MatrixOperand& operand, const Index& batch,
                                     const Index& outer, const Index& inner, int count, ExprId mask) {
  schedule::Body& body = emitter.body();
  std::vector<ExprId> elements;
  for (int lane = 0; lane < count; ++lane) {
    const ExprId inside = emitter.is_inside(inner + lane, operand.inner);
    const ExprId wanted = body.both(mask, inside);
    ExprId element = emitter.at({{kBatch, batch}, {operand.outer, outer}, {operand.inner, inner + lane}},
                                wanted)(operand.expr);
    if (emitter.kernel().body[operand.expr].kind != schedule::Expr::Kind::Load) {
      element = body.apply(ir::ElementOp::Select, wanted, element, body.literal(body[element].dtype, 0));
    }
    elements.push_back(element);
  }
  return elements;
}

}  // namespace ingot::gpu
