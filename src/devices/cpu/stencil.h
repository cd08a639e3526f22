#pragma once

#include <optional>
#include <span>

#include "devices/cpu/digits.h"

namespace ingot::cpu {

/// An index without quotients, remainders or computed values.
struct AffineIndex {
  static std::optional<AffineIndex> of(const schedule::Index& index);
  /// `values` has a value for each variable.
  int64_t at(const int64_t* values) const {
    int64_t sum = constant;
    for (const auto& [variable, stride] : strides) sum += values[variable] * stride;
    return sum;
  }
  int64_t stride_of(int variable) const;

  int64_t constant = 0;
  std::vector<std::pair<int, int64_t>> strides;
};

/// A load from a padded array through a sliding window, as convolutions and pools make. Its lanes
/// are contiguous. Along one axis, the steps, it is known beforehand where each tap lies in the padding, so
/// that no mask need be computed.
class Stencil {
 public:
  static constexpr std::size_t kMostBounds = 3;

  struct Tap {
    int64_t offset;
    /// The steps that are inside the array.
    int64_t first_step;
    int64_t end_step;
    std::array<int64_t, kMostBounds> bound_offsets;
  };
  /// Where the window is, with all tap digits at 0.
  struct Place {
    int64_t offset;
    std::array<int64_t, kMostBounds> bounded;
  };

  /// The taps are the values of `tap_digits` in order. Nothing if the load has another form.
  static std::optional<Stencil> match(const schedule::Body& body, schedule::ExprId load,
                                      std::span<const Digit> tap_digits, const Digit& step, int lane);
  /// The offset of each tap in `index`.
  static std::vector<int64_t> tap_offsets(const AffineIndex& index, std::span<const Digit> tap_digits);

  schedule::BufferId buffer() const { return buffer_; }
  int64_t step_stride() const { return step_stride_; }
  const std::vector<Tap>& taps() const { return taps_; }

  Place locate(const int64_t* values) const;
  /// Whether the tap is inside the array along the other axes.
  bool reaches(const Place& place, const Tap& tap) const {
    for (std::size_t i = 0; i < bounds_.size(); ++i) {
      const int64_t position = place.bounded[i] + tap.bound_offsets[i];
      if (position < 0 || position >= bounds_[i].extent) return false;
    }
    return true;
  }

 private:
  struct Bound {
    AffineIndex index;
    int64_t extent;
  };
  static bool collect_bounds(const schedule::Body& body, schedule::ExprId mask, std::vector<Bound>& bounds);
  bool add_bound(const Bound& bound, std::span<const Digit> tap_digits, const Digit& step);

  schedule::BufferId buffer_ = -1;
  AffineIndex index_;
  int64_t step_stride_ = 0;
  std::vector<Tap> taps_;
  std::vector<Bound> bounds_;  // those that do not involve the steps
};

}  // namespace ingot::cpu
