#include "codegen/tiles.h"

namespace ingot::codegen {

TilePlace place_tile(Emitter& emitter, const std::string& tile, int64_t rows, int64_t columns) {
  const auto& extents = emitter.kernel().extents;
  Source& source = emitter.source();
  const int64_t row_tiles = ceil_div(extents[schedule::kRow], rows);
  const int64_t column_tiles = ceil_div(extents[schedule::kColumn], columns);
  const std::string across = source.number(column_tiles);
  const std::string down = source.number(row_tiles);
  const std::string band = fmt::format("quotient({}, {})", tile, across);
  TilePlace place{.count = extents[schedule::kBatch] * row_tiles * column_tiles};
  place.column_tile = emitter.declare_index(fmt::format("modulo({}, {})", tile, across), column_tiles);
  place.row_tile = emitter.declare_index(fmt::format("modulo({}, {})", band, down), row_tiles);
  place.batch = emitter.declare_index(fmt::format("quotient({}, {})", band, down), extents[schedule::kBatch]);
  return place;
}

std::vector<ExprId> operand_elements(Emitter& emitter, const MatrixOperand& operand, const Index& batch,
                                     const Index& outer, const Index& inner, int count, ExprId mask) {
  schedule::Body& body = emitter.body();
  std::vector<ExprId> elements;
  for (int lane = 0; lane < count; ++lane) {
    const ExprId inside = emitter.is_inside(inner + lane, operand.inner);
    const ExprId wanted = body.both(mask, inside);
    ExprId element =
        emitter.at({{schedule::kBatch, batch}, {operand.outer, outer}, {operand.inner, inner + lane}},
                   wanted)(operand.expr);
    if (emitter.kernel().body[operand.expr].kind != schedule::Expr::Kind::Load) {
      element = body.apply(ir::ElementOp::Select, wanted, element, body.literal(body[element].dtype, 0));
    }
    elements.push_back(element);
  }
  return elements;
}

}  // namespace ingot::codegen
