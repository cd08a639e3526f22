#include "gpu/writers/streamed/boxes.h"

#include <algorithm>

namespace ingot::gpu {
namespace {

constexpr int kElementsInChunk = kBoxWidth / kBoxChunks;

bool is_whole_chunks(Size elements) { return elements.granule() % kElementsInChunk == 0; }

bool is_variable(const Index::Term& term, schedule::Variable variable) {
  return term.atom->kind == schedule::Atom::Kind::Variable && term.atom->id == variable;
}

}  // namespace

std::optional<Boxes> Boxes::of(const schedule::Kernel& kernel, const MatrixOperand& operand, Tile tile) {
  const schedule::Expr& load = kernel.body[operand.expr];
  const Size start = load.index.constant();
  if (load.kind != schedule::Expr::Kind::Load || load.operands[0] != kNoExpr || !is_half(load.dtype) ||
      !is_whole_chunks(start) || start.lowest() < 0) {
    return std::nullopt;
  }
  Boxes boxes;
  std::optional<Size> row_stride;
  bool is_contiguous = false;
  std::vector<BufferView<Size>::Dim> batch_dims;
  for (const Index::Term& term : load.index.terms()) {
    if (is_variable(term, operand.inner) && is_same(term.factor, 1)) {
      is_contiguous = true;
      continue;
    }
    if (!is_whole_chunks(term.factor) || !is_always_less(0, term.factor)) return std::nullopt;
    if (is_variable(term, operand.outer)) {
      row_stride = term.factor;
      continue;
    }
    const Index digit = Index::of({term.atom, 1});
    if ((kernel.body.variables(digit) & ~(1U << kBatch)) != 0) return std::nullopt;
    batch_dims.push_back({term.atom->range.high + 1, term.factor, 1});
    boxes.batch_indices_.push_back(digit);
  }
  const Size rows = kernel.extents[operand.outer];
  if (!is_contiguous || !row_stride || (tile.is_interleaved && rows.granule() % 8 != 0)) return std::nullopt;

  auto& dims = boxes.shape_.dims;
  dims = {{kernel.extents[operand.inner], 1, kBoxWidth}};
  if (tile.is_interleaved) {
    dims.insert(dims.end(), {{2, *row_stride, 2},
                             {rows / 8, *row_stride * 8, tile.rows / 8},
                             {4, *row_stride * 2, 4 / tile.sharers}});
  } else {
    dims.push_back({rows, *row_stride, tile.rows});
  }
  dims.insert(dims.end(), batch_dims.begin(), batch_dims.end());
  const auto is_too_long = [](const BufferView<Size>::Dim& dim) { return dim.extent.highest() > INT32_MAX; };
  if (dims.size() > BufferView<Size>::kMostDims || std::any_of(dims.begin(), dims.end(), is_too_long))
    return std::nullopt;
  boxes.tile_ = tile;
  boxes.buffer_ = load.buffer;
  boxes.shape_.offset = start;
  return boxes;
}

void Boxes::select_batch(Emitter& emitter, const Index& batch) {
  view_ = emitter.code().view({buffer_, emitter.context().plan.buffers[buffer_].kind}, shape_);
  schedule::Substitution point = emitter.at({{kBatch, batch}});
  batch_coordinates_.clear();
  for (const Index& index : batch_indices_) batch_coordinates_.push_back(emitter.index(point(index)));
}

void Boxes::copy(Emitter& emitter, Value array, Value barrier, Value first_chunk, Value outer,
                 Value inner) const {
  Builder& code = emitter.code();
  const Value part = emitter.workgroup() % tile_.sharers;
  std::vector<Value> coordinates{inner, outer};
  if (tile_.is_interleaved) coordinates = {inner, 0, outer / 8, part * (4 / tile_.sharers)};
  coordinates.insert(coordinates.end(), batch_coordinates_.begin(), batch_coordinates_.end());
  const Value at = code.registers("at", Type::Int, std::ssize(coordinates));
  for (int dim = 0; dim < coordinates.size(); ++dim) code.assign(at[dim], coordinates[dim]);
  code.emit(Op::CopyBox,
            {array, barrier, first_chunk + part * (tile_.rows / tile_.sharers * kBoxChunks), view_, at},
            tile_.sharers);
}

}  // namespace ingot::gpu
