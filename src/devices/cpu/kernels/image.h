#pragma once

#include "devices/cpu/kernels/blocks.h"
#include "devices/cpu/stencil.h"

namespace ingot::cpu {

/// Reads the left operand of a convolution, a patch of the image for each row, as plain copies.
class ImageReader {
 public:
  /// Nothing unless `image` is a stencil over contiguous channels, of floats or of bytes.
  /// `copy` moves words, and may flip the same bits in each byte.
  static std::optional<ImageReader> match(const schedule::Kernel& kernel, schedule::ExprId image,
                                          TileFunction copy);

  /// `block` has the depths as its lanes.
  void read(const LaunchState& launch, const Block& block, Tile out) const;

 private:
  ImageReader(Stencil stencil, std::vector<Digit> row_digits, int64_t channels, TileFunction copy)
      : stencil_(std::move(stencil)), row_digits_(std::move(row_digits)), channels_(channels), copy_(copy) {}
  /// For rows that differ only in their last digit, which has the values `steps`.
  void read_steps(const LaunchState& launch, const Stencil::Place& place, const Interval& steps,
                  const Interval& depths, Tile out) const;
  void copy_bytes(int64_t rows, int64_t count, Tile from, Tile to) const;

  Stencil stencil_;
  std::vector<Digit> row_digits_;
  int64_t channels_;
  TileFunction copy_;
  int64_t element_bytes_ = 4;
  /// What `copy_` does to each byte.
  std::byte flip_{};
  std::byte fill_{};
  /// The steps at which no tap is in the padding. For few channels, they are worth reading apart from the
  /// others.
  Interval inner_steps_;
};

}  // namespace ingot::cpu
