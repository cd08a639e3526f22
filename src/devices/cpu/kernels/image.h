#pragma once

#include "devices/cpu/kernels/blocks.h"
#include "devices/cpu/stencil.h"

namespace ingot::cpu {

/// Reads the left operand of a convolution, a patch of the image for each row, as plain copies.
class ImageReader {
 public:
  /// Nothing if the operand is not a stencil over contiguous channels.
  static std::optional<ImageReader> match(const schedule::Kernel& kernel, const Simd& simd);

  /// `block` has the depths as its lanes.
  void read(const LaunchState& launch, const Block& block, Tile out) const;

 private:
  ImageReader(Stencil stencil, std::vector<Digit> row_digits, int64_t channels, TileFunction copy)
      : stencil_(std::move(stencil)), row_digits_(std::move(row_digits)), channels_(channels), copy_(copy) {}
  /// For rows that differ only in their last digit, which has the values `steps`.
  void read_steps(const LaunchState& launch, const Stencil::Place& place, const Interval& steps,
                  const Interval& depths, Tile out) const;

  Stencil stencil_;
  std::vector<Digit> row_digits_;
  int64_t channels_;
  TileFunction copy_;
};

}  // namespace ingot::cpu
