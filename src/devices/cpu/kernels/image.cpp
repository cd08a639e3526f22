#include "devices/cpu/kernels/image.h"

#include <algorithm>

namespace ingot::cpu {

using schedule::kDepth;
using schedule::kRow;

namespace {

/// A 64-bit division takes several times as long on older processors.
int64_t quick_quotient(int64_t value, int64_t divisor) {
  return ((value | divisor) >> 32) == 0
             ? static_cast<std::uint32_t>(value) / static_cast<std::uint32_t>(divisor)
             : value / divisor;
}

}  // namespace

std::optional<ImageReader> ImageReader::match(const schedule::Kernel& kernel, const Simd& simd) {
  const schedule::ExprId image = kernel.as<schedule::Contraction>().left;
  const std::vector<Digit> digits =
      split_into_digits({{kRow, kernel.extents[kRow], kRow}, {kDepth, kernel.extents[kDepth], kDepth}},
                        indices_under(kernel.body, {image}));
  schedule::Body body;
  schedule::Substitution copy(kernel.body, body);
  copy.bind(kRow, join_digits(digits, kRow)).bind(kDepth, join_digits(digits, kDepth));
  const schedule::ExprId load = copy(image);

  const auto first_depth =
      std::find_if(digits.begin(), digits.end(), [](const Digit& digit) { return digit.origin == kDepth; });
  std::vector<Digit> row_digits(digits.begin(), first_depth);
  const Digit& channel = digits.back();
  std::optional<Stencil> stencil =
      Stencil::match(body, load, {first_depth, digits.end() - 1}, row_digits.back(), channel.variable);
  if (!stencil) return std::nullopt;
  return ImageReader(std::move(*stencil), std::move(row_digits), channel.extent, simd.copy_floats);
}

void ImageReader::read(const LaunchState& launch, const Block& block, Tile out) const {
  std::array<int64_t, schedule::kMaxVariables> values{};
  values[schedule::kBatch] = block.batch;
  const Digit& step = row_digits_.back();
  for (int64_t row = 0; row < block.rows.count;) {
    int64_t rest = block.rows.first + row;
    for (auto digit = row_digits_.rbegin(); digit != row_digits_.rend(); ++digit) {
      const int64_t higher = quick_quotient(rest, digit->extent);
      values[digit->variable] = rest - higher * digit->extent;
      rest = higher;
    }
    const Interval steps = part_of(step.extent, values[step.variable], block.rows.count - row);
    read_steps(launch, stencil_.locate(values.data()), steps, block.lanes,
               {out.row<std::byte>(row), out.pitch});
    row += steps.count;
  }
}

void ImageReader::read_steps(const LaunchState& launch, const Stencil::Place& place, const Interval& steps,
                             const Interval& depths, Tile out) const {
  auto* const source = reinterpret_cast<float*>(launch.buffers[stencil_.buffer()]);
  const int64_t stride = stencil_.step_stride();
  int64_t tap_index = quick_quotient(depths.first, channels_);
  for (int64_t done = 0; done < depths.count; ++tap_index) {
    const Stencil::Tap& tap = stencil_.taps()[tap_index];
    Interval channels = part_of(channels_, depths.first + done - tap_index * channels_, depths.count - done);
    const int64_t first = std::clamp<int64_t>(tap.first_step - steps.first, 0, steps.count);
    const int64_t end =
        stencil_.reaches(place, tap) ? std::clamp(tap.end_step - steps.first, first, steps.count) : first;
    // Taps that lie side by side, as along an image's row, are copied as one.
    for (; end - first == steps.count && done + channels.count < depths.count; ++tap_index) {
      const Stencil::Tap& next = stencil_.taps()[tap_index + 1];
      const bool is_inside =
          next.first_step <= steps.first && next.end_step >= steps.end() && stencil_.reaches(place, next);
      if (!is_inside || next.offset != tap.offset + channels.end()) break;
      channels.count = std::min(channels.count + channels_, depths.count - done);
    }
    for (int64_t row = 0; row < first; ++row) std::fill_n(out.row<float>(row) + done, channels.count, 0.0F);
    if (first < end) {
      float* const from = source + (place.offset + tap.offset + first * stride + channels.first);
      copy_({end - first,
             channels.count,
             float_tile(out.row<float>(first) + done, out.float_pitch()),
             {float_tile(from, stride)}});
    }
    for (int64_t row = end; row < steps.count; ++row)
      std::fill_n(out.row<float>(row) + done, channels.count, 0.0F);
    done += channels.count;
  }
}

}  // namespace ingot::cpu
