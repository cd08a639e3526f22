#include "devices/cpu/kernels/image.h"

#include <algorithm>
#include <cstring>

namespace ingot::cpu {

using schedule::kDepth;
using schedule::kRow;

namespace {

constexpr int64_t kFewChannelBytes = 64;

/// A 64-bit division takes several times as long on older processors.
int64_t quick_quotient(int64_t value, int64_t divisor) {
  return ((value | divisor) >> 32) == 0
             ? static_cast<std::uint32_t>(value) / static_cast<std::uint32_t>(divisor)
             : value / divisor;
}

/// Whether it is a masked load, with a literal where the mask is false.
bool is_filled_load(const schedule::Body& body, const schedule::Expr& expr) {
  return expr.kind == schedule::Expr::Kind::Apply && expr.op == ir::ElementOp::Select &&
         body[expr.operands[1]].operands[0] == expr.operands[0] &&
         body[expr.operands[2]].kind == schedule::Expr::Kind::Literal;
}

}  // namespace

std::optional<ImageReader> ImageReader::match(const schedule::Kernel& kernel, schedule::ExprId image,
                                              TileFunction copy) {
  const std::vector<Digit> digits =
      split_into_digits({{kRow, kernel.extents[kRow], kRow}, {kDepth, kernel.extents[kDepth], kDepth}},
                        indices_under(kernel.body, {image}));
  schedule::Body body;
  schedule::Substitution split(kernel.body, body);
  split.bind(kRow, join_digits(digits, kRow)).bind(kDepth, join_digits(digits, kDepth));
  schedule::ExprId load = split(image);
  const auto element_bytes = static_cast<int64_t>(size_of(body[load].dtype));
  std::byte fill{};
  if (const schedule::Expr& padded = body[load]; element_bytes == 1 && is_filled_load(body, padded)) {
    fill = static_cast<std::byte>(body[padded.operands[2]].literal.to_int());
    load = padded.operands[1];
  }

  const auto first_depth =
      std::find_if(digits.begin(), digits.end(), [](const Digit& digit) { return digit.origin == kDepth; });
  std::vector<Digit> row_digits(digits.begin(), first_depth);
  const Digit& channel = digits.back();
  if (row_digits.empty() || (element_bytes != 4 && element_bytes != 1)) return std::nullopt;
  std::optional<Stencil> stencil =
      Stencil::match(body, load, {first_depth, digits.end() - 1}, row_digits.back(), channel.variable);
  if (!stencil) return std::nullopt;
  ImageReader reader(std::move(*stencil), std::move(row_digits), channel.extent, copy);
  reader.element_bytes_ = element_bytes;
  std::array<std::byte, 4> zeros{};
  copy({1, 1, {zeros.data()}, {Tile{zeros.data()}}});
  reader.flip_ = zeros[0];
  reader.fill_ = fill ^ reader.flip_;
  int64_t first = 0;
  int64_t end = reader.row_digits_.back().extent;
  for (const Stencil::Tap& tap : reader.stencil_.taps()) {
    if (channel.extent * element_bytes > kFewChannelBytes) break;
    first = std::max(first, tap.first_step);
    end = std::min(end, tap.end_step);
  }
  reader.inner_steps_ = {first, end - first};
  return reader;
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
    const int64_t first = values[step.variable];
    const int64_t end = first < inner_steps_.first   ? inner_steps_.first
                        : first < inner_steps_.end() ? inner_steps_.end()
                                                     : step.extent;
    const Interval steps = part_of(std::min(end, step.extent), first, block.rows.count - row);
    read_steps(launch, stencil_.locate(values.data()), steps, block.lanes,
               {out.row<std::byte>(row), out.pitch});
    row += steps.count;
  }
}

void ImageReader::copy_bytes(int64_t rows, int64_t count, Tile from, Tile to) const {
  if (count % 4 == 0) return copy_({rows, count / 4, to, {from}});
  // The last piece overlaps the one before.
  const auto copy_in = [&]<class Piece>(Piece every_byte) {
    const auto flip = static_cast<Piece>(every_byte * static_cast<Piece>(flip_));
    for (int64_t done = 0; done < count; done += sizeof(Piece)) {
      const int64_t at = std::min<int64_t>(done, count - sizeof(Piece));
      for (int64_t row = 0; row < rows; ++row) {
        Piece piece{};
        std::memcpy(&piece, from.row<std::byte>(row) + at, sizeof piece);
        piece ^= flip;
        std::memcpy(to.row<std::byte>(row) + at, &piece, sizeof piece);
      }
    }
  };
  count >= 8 ? copy_in(std::uint64_t{0x0101010101010101}) : copy_in(std::uint8_t{1});
}

void ImageReader::read_steps(const LaunchState& launch, const Stencil::Place& place, const Interval& steps,
                             const Interval& depths, Tile out) const {
  std::byte* const source = launch.buffers[stencil_.buffer()];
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
    const Tile to{out.data + done * element_bytes_, out.pitch};
    const int64_t bytes = channels.count * element_bytes_;
    for (int64_t row = 0; row < first; ++row) std::fill_n(to.row<std::byte>(row), bytes, fill_);
    if (first < end) {
      const int64_t start = place.offset + tap.offset + first * stride + channels.first;
      copy_bytes(end - first, bytes, {source + start * element_bytes_, stride * element_bytes_},
                 {to.row<std::byte>(first), to.pitch});
    }
    for (int64_t row = end; row < steps.count; ++row) std::fill_n(to.row<std::byte>(row), bytes, fill_);
    done += channels.count;
  }
}

}  // namespace ingot::cpu
