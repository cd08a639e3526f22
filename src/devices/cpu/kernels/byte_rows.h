#pragma once

#include "devices/cpu/kernels/image.h"
#include "schedule/quantized.h"

namespace ingot::cpu {

/// Reads the left operand of a Contraction as the bytes that it stands for, a strip of whole rows at a time.
class ByteRows {
 public:
  struct Strip {
    /// Rows of whole words.
    Tile bytes;
    float* zeros;
    float* scales;
  };

  /// The bytes are given as signed or as unsigned, whichever way they are stored, with zero points to match.
  ByteRows(const schedule::Kernel& kernel, const schedule::ScaledBytes& operand, bool as_signed,
           int64_t most_rows, const Simd& simd, ScratchLayout& layout);

  /// The strip lies in `scratch`.
  Strip read(LaunchState& launch, std::byte* scratch, int64_t batch, const Interval& rows) const;

 private:
  int64_t depth_;
  int64_t pitch_;
  /// What changing the kind of bytes adds to them.
  float shift_ = 0;
  TileFunction flip_signs_;
  TileFunction narrow_;
  /// One of these two reads the bytes.
  std::optional<ImageReader> image_;
  std::optional<BlockEvaluator> integers_;
  std::optional<BlockEvaluator> zeros_;
  std::optional<BlockEvaluator> scales_;
  std::size_t bytes_offset_;
  std::size_t parameters_offset_;
  std::size_t integers_offset_ = 0;
};

}  // namespace ingot::cpu
