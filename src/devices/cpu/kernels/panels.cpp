#include "devices/cpu/kernels/panels.h"

#include <algorithm>

#include "core/thread_pool.h"
#include "devices/cpu/backend.h"
#include "devices/cpu/vm/builder.h"

namespace ingot::cpu {

using schedule::Expr;
using schedule::ExprId;
using schedule::kBatch;
using schedule::kColumn;
using schedule::kDepth;
using schedule::Kernel;

namespace {

constexpr int64_t kStagingColumns = 16;
constexpr int64_t kStagingDepth = 256;

std::optional<QuantizedMatrix> as_quantized_matrix(const Kernel& kernel, ExprId value,
                                                   schedule::Variable depth, const Simd& simd) {
  const schedule::QuantizedWeight* weight = kernel.quantization.operand(value);
  return weight != nullptr ? QuantizedMatrix::match(kernel, *weight, depth, simd) : std::nullopt;
}

bool reads_only_float32(const Kernel& kernel, ExprId value) {
  const std::vector<bool> is_read = kernel.body.reachable({value});
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    const Expr& expr = kernel.body[id];
    if (is_read[id] && expr.kind == Expr::Kind::Load && expr.dtype != DType::Float32) return false;
  }
  return true;
}

PackedWeights pack_all_panels(const Kernel& kernel, const CompileContext& context,
                              std::span<std::byte* const> buffers) {
  const ExprId right = kernel.as<schedule::Contraction>().right;
  ScratchLayout layout;
  const PanelPacker packer(kernel, right, kColumn, kDepth, context.simd, layout);
  const int64_t columns = kernel.extents[kColumn];
  const int64_t depth = kernel.extents[kDepth];
  const int64_t width = context.simd.panel_width;
  const int64_t panels = ceil_div(columns, width);
  const int64_t batches =
      (kernel.body.variables(right) & bit_of(kBatch)) != 0 ? kernel.extents[kBatch] : Size(1);
  const int64_t batch_floats = packer.pitch(columns) * depth;

  const auto storage = open(0).allocate(batches * batch_floats * sizeof(float));
  const auto scratch = open(0).allocate(layout.size() * context.thread_count);
  LaunchState launch{.buffers = buffers};
  ThreadPool::shared().run(batches * panels, [&](int64_t task, int worker) {
    const Block block{task / panels, {0, depth}, part_of(columns, task % panels * width, width)};
    packer.pack(
        launch, static_cast<std::byte*>(scratch->address) + worker * layout.size(), block,
        static_cast<float*>(storage->address) + block.batch * batch_floats + block.lanes.first * depth);
  });
  return {storage, batches == 1 ? 0 : batch_floats, {}};
}

}  // namespace

PanelPacker::PanelPacker(const Kernel& kernel, ExprId value, schedule::Variable columns,
                         schedule::Variable depth, const Simd& simd, ScratchLayout& layout)
    : simd_(simd),
      columns_(columns),
      quantized_(as_quantized_matrix(kernel, value, depth, simd)),
      transposes_(quantized_ || is_contiguous_along(kernel, value, depth, columns)),
      reader_(BlockEvaluator::reader(kernel, value, transposes_ ? columns : depth,
                                     transposes_ ? depth : columns, simd, layout)) {
  if (transposes_) staging_offset_ = layout.reserve_floats(kStagingColumns * kStagingDepth);
}

void PanelPacker::pack(LaunchState& launch, std::byte* scratch, const Block& block, float* panel) const {
  const int64_t columns = block.lanes.count;
  const int64_t row_floats = pitch(columns);
  if (row_floats != columns) std::fill_n(panel, block.rows.count * row_floats, 0.0F);
  if (!transposes_) return reader_.run(launch, scratch, block, float_tile(panel, row_floats));

  for (int64_t depth = 0; depth < block.rows.count; depth += kStagingDepth) {
    for (int64_t column = 0; column < columns; column += kStagingColumns) {
      const Block piece{block.batch, part_of(block.lanes.end(), block.lanes.first + column, kStagingColumns),
                        part_of(block.rows.end(), block.rows.first + depth, kStagingDepth)};
      simd_.transpose({piece.lanes.count,
                       piece.rows.count,
                       float_tile(panel + depth * row_floats + column, row_floats),
                       {read_piece(launch, scratch, piece)}});
    }
  }
}

Tile PanelPacker::read_piece(LaunchState& launch, std::byte* scratch, const Block& piece) const {
  const Tile staging = float_tile(reinterpret_cast<float*>(scratch + staging_offset_), kStagingDepth);
  const int64_t step = 2 * simd_.vector_width;
  if (!quantized_ || piece.lanes.first % step != 0 || piece.lanes.count % step != 0)
    return reader_.read(launch, scratch, piece, staging);
  LoopPoint point{piece.batch};
  for (int64_t row = 0; row < piece.rows.count; ++row) {
    point[columns_] = piece.rows.first + row;
    quantized_->functions().dequantize(quantized_->row(launch.buffers, point), piece.lanes.first,
                                       piece.lanes.count, staging.row<float>(row));
  }
  return staging;
}

Tile PanelPacker::read(LaunchState& launch, std::byte* scratch, const Block& block, float* panel) const {
  const Tile packed = float_tile(panel, pitch(block.lanes.count));
  if (!transposes_ && pitch(block.lanes.count) == block.lanes.count)
    return reader_.read(launch, scratch, block, packed);
  pack(launch, scratch, block, panel);
  return packed;
}

std::shared_ptr<const PackedWeights> pack_float_panels(const Kernel& kernel, const CompileContext& context,
                                                       std::span<std::byte* const> buffers) {
  if (!kernel.is<schedule::Contraction>() ||
      !reads_only_float32(kernel, kernel.as<schedule::Contraction>().right))
    return nullptr;
  return shared_right_operand("floats", kernel, context,
                              [&](const Kernel& sized) { return pack_all_panels(sized, context, buffers); });
}

}  // namespace ingot::cpu
