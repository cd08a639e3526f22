#include "devices/cpu/vm/window.h"

#include <algorithm>

namespace ingot::cpu {

using ir::ElementOp;
using ir::ReduceOp;
using schedule::Body;
using schedule::Expr;
using schedule::ExprId;
using schedule::kNoExpr;

namespace {

constexpr std::size_t kMostWindowTaps = 256;

bool applies(const Expr& expr, ElementOp op) { return expr.kind == Expr::Kind::Apply && expr.op == op; }

/// The load in `term`, if what its mask leaves out does not change the reduction.
ExprId load_with_neutral_padding(const Body& body, ExprId term, ReduceOp op) {
  const Expr& expr = body[term];
  if (!applies(expr, ElementOp::Select))
    return op == ReduceOp::Sum || expr.operands[0] == kNoExpr ? term : kNoExpr;
  const Expr& fill = body[expr.operands[2]];
  const bool is_neutral =
      fill.kind == Expr::Kind::Literal && fill.literal == ir::identity_of(op, DType::Float32);
  return is_neutral && body[expr.operands[1]].operands[0] == expr.operands[0] ? expr.operands[1] : kNoExpr;
}

/// The index of a load that is the same for all rows and contiguous in the lanes.
std::optional<AffineIndex> weight_index(const Expr& expr, int row, int lane) {
  if (expr.kind != Expr::Kind::Load || expr.operands[0] != kNoExpr || expr.dtype != DType::Float32)
    return std::nullopt;
  const std::optional<AffineIndex> index = AffineIndex::of(expr.index);
  return index && index->stride_of(row) == 0 && index->stride_of(lane) == 1 ? index : std::nullopt;
}

}  // namespace

std::shared_ptr<const Window> Window::match(const Body& body, ExprId reduction,
                                            std::span<const Digit> columns, const Digit& row, int lane,
                                            const Simd& simd) {
  const ReduceOp op = body[reduction].reduction;
  ExprId values = body[reduction].operands[0];
  ExprId weights = kNoExpr;
  std::optional<AffineIndex> weights_at;
  if (op == ReduceOp::Sum && applies(body[values], ElementOp::Mul)) {
    weights = body[values].operands[1];
    values = body[values].operands[0];
    if (!weight_index(body[weights], row.variable, lane)) std::swap(values, weights);
    weights_at = weight_index(body[weights], row.variable, lane);
    if (!weights_at) return nullptr;
  }
  values = load_with_neutral_padding(body, values, op);
  if (op == ReduceOp::Product || values == kNoExpr || body[values].dtype != DType::Float32) return nullptr;
  std::optional<Stencil> stencil = Stencil::match(body, values, columns, row, lane);
  if (!stencil || stencil->taps().size() > kMostWindowTaps) return nullptr;

  auto window = std::make_shared<Window>(std::move(*stencil), row.variable);
  window->fold_taps_ = simd.tap_fold(op, weights_at.has_value());
  window->edges_ = {row.extent};
  for (const Stencil::Tap& tap : window->stencil_.taps()) {
    window->edges_.insert(window->edges_.end(), {tap.first_step, tap.end_step});
  }
  std::sort(window->edges_.begin(), window->edges_.end());
  window->edges_.erase(std::unique(window->edges_.begin(), window->edges_.end()), window->edges_.end());
  if (weights_at) {
    window->weights_ = body[weights].buffer;
    window->weight_index_ = *weights_at;
    window->weight_offsets_ = Stencil::tap_offsets(*weights_at, columns);
    if (!columns.empty()) window->find_lines(columns.back().extent, row.extent, simd);
  }
  return window;
}

void Window::find_lines(int64_t length, int64_t steps, const Simd& simd) {
  const std::vector<Stencil::Tap>& taps = stencil_.taps();
  const int64_t pixel_stride = length > 1 ? taps[1].offset - taps[0].offset : 0;
  if (pixel_stride <= 0 || stencil_.step_stride() % pixel_stride != 0) return;
  const int64_t stride = stencil_.step_stride() / pixel_stride;
  Lines lines{simd.sliding_fold(length, stride), length, stride, INT64_MAX, 0};
  for (int64_t i = 0; i < length; ++i) {
    if (taps[i].first_step >= taps[i].end_step) continue;
    lines.first_pixel = std::min(lines.first_pixel, taps[i].first_step * stride + i);
    lines.end_pixel = std::max(lines.end_pixel, (taps[i].end_step - 1) * stride + i + 1);
  }
  if (lines.fold == nullptr || lines.end_pixel == 0) return;
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    const auto step_at = [&](int64_t pixel) {
      return std::min(ceil_div(std::max<int64_t>(pixel - i % length, 0), stride), steps);
    };
    const int64_t first = step_at(lines.first_pixel);
    const int64_t end = step_at(lines.end_pixel);
    const Stencil::Tap& tap = taps[i];
    const bool agrees =
        first < end ? tap.first_step == first && tap.end_step == end : tap.first_step >= tap.end_step;
    if (!agrees || tap.bound_offsets != taps[i - i % length].bound_offsets) return;
  }
  lines_ = lines;
}

void Window::fold_lines(const Stencil::Place& place, const float* source, const float* weights,
                        int64_t first_step, const TileOperands& tiles) const {
  const std::vector<Stencil::Tap>& taps = stencil_.taps();
  std::array<TapFold::Tap, kMostWindowTaps> inside;
  std::size_t count = 0;
  for (std::size_t i = 0; i < taps.size(); i += lines_.length) {
    if (stencil_.reaches(place, taps[i]))
      inside[count++] = {source + (place.offset + taps[i].offset), weights + weight_offsets_[i]};
  }
  const int64_t skipped = first_step * lines_.stride;
  lines_.fold({tiles.rows,
               tiles.lanes,
               {inside.data(), count},
               taps[1].offset - taps[0].offset,
               weight_offsets_[1] - weight_offsets_[0],
               lines_.first_pixel - skipped,
               std::min(lines_.end_pixel - skipped, (tiles.rows - 1) * lines_.stride + lines_.length),
               tiles.out.row<float>(0),
               tiles.out.float_pitch()});
}

void Window::fold(const int64_t* values, std::span<std::byte* const> buffers,
                  const TileOperands& tiles) const {
  const Stencil::Place place = stencil_.locate(values);
  const auto* const source = reinterpret_cast<const float*>(buffers[stencil_.buffer()]);
  const float* const weights =
      weights_ < 0 ? nullptr : reinterpret_cast<const float*>(buffers[weights_]) + weight_index_.at(values);
  const std::vector<Stencil::Tap>& taps = stencil_.taps();
  const int64_t first_row = values[row_variable_];
  if (lines_.fold != nullptr) return fold_lines(place, source, weights, first_row, tiles);
  std::array<TapFold::Tap, kMostWindowTaps> inside;
  auto edge = edges_.begin();
  for (int64_t row = 0; row < tiles.rows;) {
    const int64_t step = first_row + row;
    while (*edge <= step) ++edge;
    const int64_t start = place.offset + row * stencil_.step_stride();
    std::size_t count = 0;
    for (std::size_t i = 0; i < taps.size(); ++i) {
      if (step < taps[i].first_step || step >= taps[i].end_step || !stencil_.reaches(place, taps[i]))
        continue;
      inside[count++] = {source + (start + taps[i].offset),
                         weights == nullptr ? nullptr : weights + weight_offsets_[i]};
    }
    const int64_t rows = std::min(*edge - step, tiles.rows - row);
    fold_taps_({rows,
                tiles.lanes,
                {inside.data(), count},
                stencil_.step_stride(),
                tiles.out.row<float>(row),
                tiles.out.float_pitch()});
    row += rows;
  }
}

}  // namespace ingot::cpu
