#include "devices/cpu/stencil.h"

#include <algorithm>

namespace ingot::cpu {

using schedule::Expr;
using schedule::ExprId;

namespace {

constexpr int64_t kMostStencilTaps = 4096;

/// The least step, from 0, at which `start` + step * `stride` is not negative.
int64_t first_step_from_zero(int64_t start, int64_t stride) {
  return start >= 0 ? 0 : ceil_div(-start, stride);
}

}  // namespace

std::optional<AffineIndex> AffineIndex::of(const schedule::Index& index) {
  AffineIndex affine{.constant = index.constant()};
  for (const schedule::Index::Term& term : index.terms()) {
    if (term.atom->kind != schedule::Atom::Kind::Variable) return std::nullopt;
    affine.strides.emplace_back(term.atom->id, term.factor);
  }
  return affine;
}

int64_t AffineIndex::stride_of(int variable) const {
  for (const auto& [candidate, stride] : strides) {
    if (candidate == variable) return stride;
  }
  return 0;
}

std::optional<Stencil> Stencil::match(const schedule::Body& body, ExprId load,
                                      std::span<const Digit> tap_digits, const Digit& step, int lane) {
  const Expr& expr = body[load];
  if (expr.kind != Expr::Kind::Load) return std::nullopt;
  const std::optional<AffineIndex> index = AffineIndex::of(expr.index);
  std::vector<Bound> bounds;
  int64_t tap_count = 1;
  for (const Digit& digit : tap_digits) tap_count *= digit.extent;
  if (!index || index->stride_of(lane) != 1 || tap_count > kMostStencilTaps ||
      !collect_bounds(body, expr.operands[0], bounds)) {
    return std::nullopt;
  }
  Stencil stencil;
  stencil.buffer_ = expr.buffer;
  stencil.index_ = *index;
  stencil.step_stride_ = index->stride_of(step.variable);
  for (const int64_t offset : tap_offsets(*index, tap_digits))
    stencil.taps_.push_back({offset, 0, step.extent, {}});
  for (const Bound& bound : bounds) {
    if (bound.index.stride_of(lane) != 0 || !stencil.add_bound(bound, tap_digits, step)) return std::nullopt;
  }
  return stencil;
}

std::vector<int64_t> Stencil::tap_offsets(const AffineIndex& index, std::span<const Digit> tap_digits) {
  std::vector<int64_t> offsets{0};
  for (const Digit& digit : tap_digits) {
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets) {
      for (int64_t value = 0; value < digit.extent; ++value)
        finer.push_back(offset + value * index.stride_of(digit.variable));
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Stencil::Place Stencil::locate(const int64_t* values) const {
  Place place{index_.at(values), {}};
  for (std::size_t i = 0; i < bounds_.size(); ++i) place.bounded[i] = bounds_[i].index.at(values);
  return place;
}

bool Stencil::collect_bounds(const schedule::Body& body, ExprId mask, std::vector<Bound>& bounds) {
  if (mask == schedule::kNoExpr) return true;
  const Expr& expr = body[mask];
  if (expr.kind == Expr::Kind::Apply && expr.op == ir::ElementOp::And) {
    return collect_bounds(body, expr.operands[0], bounds) && collect_bounds(body, expr.operands[1], bounds);
  }
  const std::optional<AffineIndex> index = AffineIndex::of(expr.index);
  if (expr.kind != Expr::Kind::InRange || !index) return false;
  bounds.push_back({*index, expr.extent});
  return true;
}

bool Stencil::add_bound(const Bound& bound, std::span<const Digit> tap_digits, const Digit& step) {
  const std::vector<int64_t> offsets = tap_offsets(bound.index, tap_digits);
  const int64_t stride = bound.index.stride_of(step.variable);
  if (stride == 0) {
    if (bounds_.size() == kMostBounds) return false;
    for (std::size_t tap = 0; tap < taps_.size(); ++tap)
      taps_[tap].bound_offsets[bounds_.size()] = offsets[tap];
    bounds_.push_back(bound);
    return true;
  }
  const auto is_known = [&](const std::pair<int, int64_t>& term) {
    return term.first == step.variable ||
           std::any_of(tap_digits.begin(), tap_digits.end(),
                       [&](const Digit& digit) { return digit.variable == term.first; });
  };
  if (stride < 0 || !std::all_of(bound.index.strides.begin(), bound.index.strides.end(), is_known))
    return false;
  for (std::size_t i = 0; i < taps_.size(); ++i) {
    const int64_t start = bound.index.constant + offsets[i];
    taps_[i].first_step = std::max(taps_[i].first_step, first_step_from_zero(start, stride));
    taps_[i].end_step = std::min(taps_[i].end_step, first_step_from_zero(start - bound.extent, stride));
  }
  return true;
}

}  // namespace ingot::cpu
