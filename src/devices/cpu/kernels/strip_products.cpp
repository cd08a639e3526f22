#include "devices/cpu/kernels/strip_products.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "devices/cpu/kernels/byte_panels.h"
#include "devices/cpu/kernels/byte_rows.h"
#include "devices/cpu/kernels/nibble_matrix.h"

namespace ingot::cpu {
namespace {

using schedule::kDepth;
using schedule::Kernel;

class NibbleStrips : public StripProduct {
 public:
  NibbleStrips(const Kernel& kernel, int64_t most_rows, const CompileContext& context, ScratchLayout& layout)
      : matrix_(nibble_matrices_of(kernel, context).at(0)),
        groups_offset_(layout.reserve(most_rows * matrix_.groups() * int64_t{sizeof(RoundedGroup)})) {}

  void multiply(const LaunchState& launch, std::byte* scratch, const Block& block, Tile out) const override {
    matrix_.multiply(*launch.packed.front(), groups_of(launch, scratch, block.rows, 0), block.rows.count,
                     block.lanes.first, block.lanes.count, out.row<float>(0), out.float_pitch());
  }

 protected:
  RoundedGroup* groups_of(const LaunchState& launch, std::byte* scratch, const Interval& rows,
                          int64_t row) const {
    if (launch.shared != nullptr)
      return reinterpret_cast<RoundedGroup*>(launch.shared) + (rows.first + row) * matrix_.groups();
    return reinterpret_cast<RoundedGroup*>(scratch + groups_offset_) + row * matrix_.groups();
  }

  NibbleMatrix matrix_;

 private:
  std::size_t groups_offset_;
};

/// Floats, which it rounds, times 4-bit weights.
class RoundedTimesNibbles final : public NibbleStrips {
 public:
  RoundedTimesNibbles(const Kernel& kernel, int64_t most_rows, const CompileContext& context,
                      ScratchLayout& layout)
      : NibbleStrips(kernel, most_rows, context, layout),
        depth_(kernel.extents[kDepth]),
        left_(BlockEvaluator::reader(kernel, kernel.as<schedule::Contraction>().left, schedule::kRow, kDepth,
                                     context.simd, layout)),
        floats_offset_(layout.reserve_floats(kRowsAtOnce * depth_)) {}

  int64_t shared_row_bytes() const override { return matrix_.groups() * int64_t{sizeof(RoundedGroup)}; }

  void read(LaunchState& launch, std::byte* scratch, int64_t batch, const Interval& rows) const override {
    const Tile spare = float_tile(reinterpret_cast<float*>(scratch + floats_offset_), depth_);
    for (int64_t row = 0; row < rows.count; row += kRowsAtOnce) {
      const Interval some = part_of(rows.end(), rows.first + row, kRowsAtOnce);
      const Tile left = left_.read(launch, scratch, {batch, some, {0, depth_}}, spare);
      for (int64_t i = 0; i < some.count; ++i)
        matrix_.round(left.row<float>(i), groups_of(launch, scratch, rows, row + i));
    }
  }

 private:
  static constexpr int64_t kRowsAtOnce = 4;

  int64_t depth_;
  BlockEvaluator left_;
  std::size_t floats_offset_;
};

/// The zero points come off after the product, times the sums of the weights' columns.
class BytesTimesNibbles final : public NibbleStrips {
 public:
  BytesTimesNibbles(const Kernel& kernel, int64_t most_rows, const CompileContext& context,
                    ScratchLayout& layout)
      : NibbleStrips(kernel, most_rows, context, layout),
        left_(kernel, kernel.quantization.left_bytes.value(), true, most_rows, context.simd, layout),
        multiply_add_(context.simd.multiply_add),
        shifts_offset_(layout.reserve_floats(most_rows)) {}

  void read(LaunchState& launch, std::byte* scratch, int64_t batch, const Interval& rows) const override {
    const ByteRows::Strip strip = left_.read(launch, scratch, batch, rows);
    for (int64_t row = 0; row < rows.count; ++row) {
      matrix_.group(strip.bytes.row<std::int8_t>(row), strip.scales[row],
                    groups_of(launch, scratch, rows, row));
      reinterpret_cast<float*>(scratch + shifts_offset_)[row] = -strip.zeros[row] * strip.scales[row];
    }
  }

  void multiply(const LaunchState& launch, std::byte* scratch, const Block& block, Tile out) const override {
    NibbleStrips::multiply(launch, scratch, block, out);
    const Tile shifts{scratch + shifts_offset_, sizeof(float)};
    const Tile sums =
        float_tile(static_cast<float*>(launch.packed[1]->storage->address) + block.lanes.first, 0);
    multiply_add_({block.rows.count, block.lanes.count, out, {shifts, sums, out}, 0b001});
  }

 private:
  ByteRows left_;
  TileFunction multiply_add_;
  std::size_t shifts_offset_;
};

class BytesTimesBytes final : public StripProduct {
 public:
  BytesTimesBytes(const Kernel& kernel, int64_t most_rows, const CompileContext& context,
                  ScratchLayout& layout)
      : functions_(context.simd.bytes),
        width_(context.simd.panel_width),
        columns_(kernel.extents[schedule::kColumn]),
        words_(ceil_div(int64_t{kernel.extents[kDepth]}, 4)),
        panel_words_(byte_panel_words(kernel.extents[kDepth], context.simd)),
        spread_pitch_(round_up(8 * words_, 64) | 64),
        left_(kernel, kernel.quantization.left_bytes.value(), functions_.takes_signed, most_rows,
              context.simd, layout),
        strip_offset_(layout.reserve(sizeof(ByteRows::Strip))),
        spread_offset_(layout.reserve(functions_.spread != nullptr ? most_rows * spread_pitch_ : 0)) {}

  void read(LaunchState& launch, std::byte* scratch, int64_t batch, const Interval& rows) const override {
    ByteRows::Strip strip = left_.read(launch, scratch, batch, rows);
    if (functions_.spread != nullptr) {
      const Tile spread{scratch + spread_offset_, spread_pitch_};
      functions_.spread({rows.count, words_, spread, {strip.bytes}});
      strip.bytes = spread;
    }
    std::memcpy(scratch + strip_offset_, &strip, sizeof strip);
  }

  void multiply(const LaunchState& launch, std::byte* scratch, const Block& block, Tile out) const override {
    const auto& strip = *reinterpret_cast<const ByteRows::Strip*>(scratch + strip_offset_);
    const PackedWeights& weights = *launch.packed.front();
    const std::int32_t* panel = static_cast<const std::int32_t*>(weights.storage->address) +
                                block.batch * weights.batch_stride +
                                block.lanes.first / width_ * panel_words_;
    for (int64_t column = 0; column < block.lanes.count; column += width_, panel += panel_words_) {
      const int64_t rest = columns_ - block.lanes.first - column;
      functions_.multiply({.rows = block.rows.count,
                           .columns = std::min(width_, rest),
                           .words = words_,
                           .left = strip.bytes.row<std::int32_t>(0),
                           .left_pitch = strip.bytes.float_pitch(),
                           .zeros = strip.zeros,
                           .scales = strip.scales,
                           .right = panel,
                           .out = out.row<float>(0) + column,
                           .out_pitch = out.float_pitch(),
                           .upcoming = panel + panel_words_,
                           .upcoming_count = rest > width_ ? panel_words_ : 0});
    }
  }

 private:
  ByteFunctions functions_;
  int64_t width_;
  int64_t columns_;
  int64_t words_;
  int64_t panel_words_;
  int64_t spread_pitch_;
  ByteRows left_;
  std::size_t strip_offset_;
  std::size_t spread_offset_;
};

}  // namespace

std::unique_ptr<StripProduct> make_strip_product(const Kernel& kernel, int64_t most_rows,
                                                 const CompileContext& context, ScratchLayout& layout) {
  if (context.packing == Packing::BytePanels)
    return std::make_unique<BytesTimesBytes>(kernel, most_rows, context, layout);
  if (kernel.quantization.left_bytes)
    return std::make_unique<BytesTimesNibbles>(kernel, most_rows, context, layout);
  return std::make_unique<RoundedTimesNibbles>(kernel, most_rows, context, layout);
}

}  // namespace ingot::cpu
