#include <algorithm>

#include "devices/cpu/kernels/strip_products.h"
#include "devices/cpu/tiling.h"

namespace ingot::cpu {
namespace {

using schedule::kBatch;
using schedule::kColumn;
using schedule::kDepth;
using schedule::kRow;

/// A narrow product gets taller strips, to spread what each strip costs.
int64_t most_byte_rows(int64_t columns) { return columns <= 64 ? 192 : 102; }

/// Reads a strip of rows once, in their whole depth, and then has the matrix's panels pass it.
class IntegerContractionKernel final : public CompiledKernel {
 public:
  IntegerContractionKernel(const schedule::Kernel& kernel, const CompileContext& context)
      : rows_(kernel.extents[kRow]),
        columns_(kernel.extents[kColumn]),
        has_nibbles_(context.packing == Packing::NibblePanels),
        strip_rows_(has_nibbles_ ? even_part(rows_, 32, 8) : even_part(rows_, most_byte_rows(columns_), 6)),
        strips_(ceil_div(rows_, strip_rows_)),
        panel_width_(has_nibbles_ ? NibblePanel::kColumns : context.simd.panel_width),
        panels_(ceil_div(columns_, panel_width_)),
        sums_pitch_(std::min(kColumnsAtOnce, panels_ * panel_width_)),
        product_(make_strip_product(kernel, strip_rows_, context, layout_)),
        stores_(BlockEvaluator::writer(kernel, sizeof(float), context.simd, layout_)),
        sums_offset_(layout_.reserve_floats(strip_rows_ * sums_pitch_)) {
    // Each task reads the strips that it meets, so a thread gets one long task unless strips abound.
    const int64_t all_strips = int64_t{kernel.extents[kBatch]} * strips_;
    const double cycles =
        static_cast<double>((strip_rows_ + 8) * panel_width_ * (int64_t{kernel.extents[kDepth]} + 64)) / 64;
    share_out(all_strips * panels_, cycles, context.thread_count,
              std::clamp<int64_t>(all_strips / (4 * int64_t{context.thread_count}), 1, 4));
    // Where many tasks meet one strip, the threads read its rows between them first.
    if (task_count() > 2 * all_strips && all_strips == strips_ && product_->shared_row_bytes() > 0) {
      preparing_task_count_ = std::min(rows_, task_count());
      shared_bytes_ = round_up(rows_ * product_->shared_row_bytes(), 64);
    }
  }

  void prepare(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    const int64_t first = rows_ * task / preparing_task_count_;
    product_->read(launch, scratch, 0, {first, rows_ * (task + 1) / preparing_task_count_ - first});
  }

  void run(LaunchState& launch, int64_t task, std::byte* scratch) const override {
    const Tile sums = float_tile(reinterpret_cast<float*>(scratch + sums_offset_), sums_pitch_);
    for (int64_t item = first_item(task), end = first_item(task + 1); item < end;) {
      const int64_t strip = item / panels_;
      const int64_t first = item % panels_;
      const int64_t count = std::min(panels_ - first, end - item);
      const Interval columns = part_of(columns_, first * panel_width_, count * panel_width_);
      Block block{strip / strips_, part_of(rows_, strip % strips_ * strip_rows_, strip_rows_)};
      if (launch.shared == nullptr) product_->read(launch, scratch, block.batch, block.rows);
      for (int64_t column = columns.first; column < columns.end(); column += kColumnsAtOnce) {
        block.lanes = part_of(columns.end(), column, kColumnsAtOnce);
        product_->multiply(launch, scratch, block, sums);
        stores_.run(launch, scratch, block, sums);
      }
      item += count;
    }
  }

 private:
  static constexpr int64_t kColumnsAtOnce = 256;

  int64_t rows_;
  int64_t columns_;
  bool has_nibbles_;
  int64_t strip_rows_;
  int64_t strips_;
  int64_t panel_width_;
  int64_t panels_;
  int64_t sums_pitch_;
  std::unique_ptr<StripProduct> product_;
  BlockEvaluator stores_;
  std::size_t sums_offset_;
};

}  // namespace

std::unique_ptr<CompiledKernel> compile_integer_contraction(const schedule::Kernel& kernel,
                                                            const CompileContext& context) {
  return std::make_unique<IntegerContractionKernel>(kernel, context);
}

}  // namespace ingot::cpu
