#include "devices/cpu/kernels/byte_rows.h"

#include <algorithm>

#include "core/switches.h"

namespace ingot::cpu {

ByteRows::ByteRows(const schedule::Kernel& kernel, const schedule::ScaledBytes& operand, bool as_signed,
                   int64_t most_rows, const Simd& simd, ScratchLayout& layout)
    : depth_(kernel.extents[schedule::kDepth]),
      // An odd number of cache lines keeps the rows in different cache sets.
      pitch_(round_up(depth_, 64) | 64),
      flip_signs_(simd.bytes.flip_signs),
      narrow_(simd.conversion(DType::Int32, DType::Int8)),
      bytes_offset_(layout.reserve(most_rows * pitch_)),
      parameters_offset_(layout.reserve_floats(2 * most_rows)) {
  const auto reader = [&](schedule::ExprId value) {
    return BlockEvaluator::reader(kernel, value, schedule::kRow, schedule::kDepth, simd, layout);
  };
  const bool flips = as_signed != (kernel.body[operand.bytes].dtype == DType::Int8);
  if (flips) shift_ = as_signed ? -128 : 128;
  if (!is_disabled("stencils"))
    image_ = ImageReader::match(kernel, operand.bytes, flips ? flip_signs_ : simd.copy_floats);
  if (!image_) {
    integers_ = reader(operand.bytes);
    integers_offset_ = layout.reserve_floats(depth_);
  }
  if (operand.zero != schedule::kNoExpr) zeros_ = reader(operand.zero);
  if (operand.scale != schedule::kNoExpr) scales_ = reader(operand.scale);
}

ByteRows::Strip ByteRows::read(LaunchState& launch, std::byte* scratch, int64_t batch,
                               const Interval& rows) const {
  auto* const parameters = reinterpret_cast<float*>(scratch + parameters_offset_);
  const Strip strip{{scratch + bytes_offset_, pitch_}, parameters, parameters + rows.count};
  if (image_) image_->read(launch, {batch, rows, {0, depth_}}, strip.bytes);
  for (int64_t row = 0; integers_ && row < rows.count; ++row) {
    const Tile integers{scratch + integers_offset_};
    const Tile bytes{strip.bytes.row<std::byte>(row)};
    integers_->run(launch, scratch, {batch, {rows.first + row, 1}, {0, depth_}}, integers);
    narrow_({1, depth_, bytes, {integers}});
    if (shift_ != 0) flip_signs_({1, ceil_div(depth_, 4), bytes, {bytes}});
  }
  std::fill_n(strip.zeros, rows.count, 0.0F);
  std::fill_n(strip.scales, rows.count, 1.0F);
  if (zeros_) zeros_->run(launch, scratch, {batch, rows, {0, 1}}, float_tile(strip.zeros, 1));
  if (scales_) scales_->run(launch, scratch, {batch, rows, {0, 1}}, float_tile(strip.scales, 1));
  for (int64_t row = 0; row < rows.count; ++row) strip.zeros[row] += shift_;
  return strip;
}

}  // namespace ingot::cpu
