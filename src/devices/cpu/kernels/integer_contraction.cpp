#include <algorithm>

#include "devices/cpu/kernels/blocks.h"
#include "devices/cpu/kernels/nibble_matrix.h"
#include "devices/cpu/tiling.h"

namespace ingot::cpu {
namespace {

using schedule::kBatch;
using schedule::kColumn;
using schedule::kDepth;
using schedule::kRow;

/// Rounds a strip of rows once, in their whole depth, and then has the matrix's panels pass it.
class IntegerContractionKernel final : public CompiledKernel {
 public:
  IntegerContractionKernel(const schedule::Kernel& kernel, NibbleMatrix matrix, const CompileContext& context)
      : matrix_(std::move(matrix)),
        rows_(kernel.extents[kRow]),
        columns_(kernel.extents[kColumn]),
        depth_(kernel.extents[kDepth]),
        strip_rows_(even_part(rows_, kMostStripRows, 4)),
        strips_(ceil_div(rows_, strip_rows_)),
        panels_(ceil_div(columns_, NibblePanel::kColumns)),
        left_(BlockEvaluator::reader(kernel, kernel.as<schedule::Contraction>().left, kRow, kDepth,
                                     context.simd, layout_)),
        stores_(BlockEvaluator::writer(kernel, sizeof(float), context.simd, layout_)),
        floats_offset_(layout_.reserve_floats(kRowsReadAtOnce * depth_)),
        rounded_offset_(
            layout_.reserve(strip_rows_ * matrix_.groups() * static_cast<int64_t>(sizeof(RoundedGroup)))),
        sums_offset_(layout_.reserve_floats(strip_rows_ * kColumnsAtOnce)) {
    // Each task rounds the strips that it meets, so a thread gets one long task.
    const double cycles = static_cast<double>((strip_rows_ + 4) * NibblePanel::kColumns * depth_) / 32;
    share_out(kernel.extents[kBatch] * strips_ * panels_, cycles, context.thread_count, 1);
  }

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    for (int64_t item = first_item(task), end = first_item(task + 1); item < end;) {
      const int64_t strip = item / panels_;
      const int64_t first = item % panels_;
      const int64_t count = std::min(panels_ - first, end - item);
      multiply(launch, scratch,
               {strip / strips_, part_of(rows_, strip % strips_ * strip_rows_, strip_rows_),
                part_of(columns_, first * NibblePanel::kColumns, count * NibblePanel::kColumns)});
      item += count;
    }
  }

 private:
  static constexpr int64_t kMostStripRows = 32;
  static constexpr int64_t kRowsReadAtOnce = 4;
  static constexpr int64_t kColumnsAtOnce = 128;

  void multiply(LaunchState& launch, std::byte* scratch, const Block& patch) const {
    auto* const rounded = reinterpret_cast<RoundedGroup*>(scratch + rounded_offset_);
    for (int64_t row = 0; row < patch.rows.count; row += kRowsReadAtOnce) {
      const Interval rows = part_of(patch.rows.end(), patch.rows.first + row, kRowsReadAtOnce);
      const Tile left = left_.read(launch, scratch, {patch.batch, rows, {0, depth_}},
                                   float_tile(reinterpret_cast<float*>(scratch + floats_offset_), depth_));
      for (int64_t i = 0; i < rows.count; ++i)
        matrix_.round(left.row<float>(i), rounded + (row + i) * matrix_.groups());
    }
    auto* const sums = reinterpret_cast<float*>(scratch + sums_offset_);
    for (int64_t column = patch.lanes.first; column < patch.lanes.end(); column += kColumnsAtOnce) {
      const Interval columns = part_of(patch.lanes.end(), column, kColumnsAtOnce);
      matrix_.multiply(*launch.packed.front(), rounded, patch.rows.count, column, columns.count, sums,
                       kColumnsAtOnce);
      stores_.run(launch, scratch, {patch.batch, patch.rows, columns}, float_tile(sums, kColumnsAtOnce));
    }
  }

  NibbleMatrix matrix_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t strip_rows_;
  int64_t strips_;
  int64_t panels_;
  BlockEvaluator left_;
  BlockEvaluator stores_;
  std::size_t floats_offset_;
  std::size_t rounded_offset_;
  std::size_t sums_offset_;
};

}  // namespace

std::unique_ptr<CompiledKernel> compile_integer_contraction(const schedule::Kernel& kernel,
                                                            const CompileContext& context) {
  return std::make_unique<IntegerContractionKernel>(kernel, nibble_matrices_of(kernel, context).at(0),
                                                    context);
}

}  // namespace ingot::cpu
