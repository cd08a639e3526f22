#pragma once

#include <memory>

#include "devices/cpu/simd/simd.h"
#include "devices/cpu/stencil.h"

namespace ingot::cpu {

/// A whole Reduce over a stencil, as in a pool or a depthwise convolution, done for one tile in registers.
/// The rows of the tile are the stencil's steps.
class Window {
 public:
  /// Null if the reduction has another form.
  static std::shared_ptr<const Window> match(const schedule::Body& body, schedule::ExprId reduction,
                                             std::span<const Digit> columns, const Digit& row, int lane,
                                             const Simd& simd);
  Window(Stencil stencil, int row_variable) : stencil_(std::move(stencil)), row_variable_(row_variable) {}

  /// `values` holds the variables at the first element of the tile, with the columns at 0.
  void fold(const int64_t* values, std::span<std::byte* const> buffers, const TileOperands& tiles) const;

 private:
  /// Sets `lines_` if the taps come in lines of `length` that slide along the steps.
  void find_lines(int64_t length, int64_t steps, const Simd& simd);
  void fold_lines(const Stencil::Place& place, const float* source, const float* weights, int64_t first_step,
                  const TileOperands& tiles) const;

  struct Lines {
    SlidingFunction fold = nullptr;
    int64_t length = 0;
    int64_t stride = 0;  // in pixels
    /// The pixels inside the array, counted from the first tap of step 0.
    int64_t first_pixel = 0;
    int64_t end_pixel = 0;
  };

  Stencil stencil_;
  int row_variable_;
  TapFunction fold_taps_ = nullptr;
  /// The rows at which the set of taps inside the array changes, ascending, and the end of all rows.
  std::vector<int64_t> edges_;
  schedule::BufferId weights_ = -1;  // none in a pool
  AffineIndex weight_index_;
  std::vector<int64_t> weight_offsets_;
  Lines lines_;
};

}  // namespace ingot::cpu
