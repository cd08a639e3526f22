#pragma once

#include <optional>

#include "devices/cpu/kernels/blocks.h"
#include "devices/cpu/kernels/compiled_kernel.h"
#include "devices/cpu/kernels/packed_weights.h"
#include "devices/cpu/quantized_matrix.h"

namespace ingot::cpu {

/// A constant 4-bit matrix that is read from a copy of it in NibblePanels.
class NibbleMatrix {
 public:
  /// Empty unless the weight has no zero points and varies only with
  /// `columns` and `depth`.
  static std::optional<NibbleMatrix> match(const schedule::Kernel& kernel,
                                           const schedule::QuantizedWeight& weight,
                                           schedule::Variable columns, schedule::Variable depth,
                                           const CompileContext& context);

  /// All plans with the same matrix share the result. `buffers` has the constants' addresses.
  std::shared_ptr<const PackedWeights> pack(std::span<std::byte* const> buffers) const;
  /// The sum of each column's weights, as floats.
  std::shared_ptr<const PackedWeights> sum_columns(const PackedWeights& packed) const;

  /// Of a row of activations.
  int64_t groups() const { return groups_; }
  void round(const float* row, RoundedGroup* out) const;
  /// For a row that is steps already.
  void group(const std::int8_t* steps, float scale, RoundedGroup* out) const;
  /// `first_column` starts a panel, and `out` is written in whole panels.
  void multiply(const PackedWeights& packed, const RoundedGroup* left, int64_t rows, int64_t first_column,
                int64_t columns, float* out, int64_t out_pitch) const;
  /// As PanelPacker::pack, for whole groups from the start of a panel on.
  void unpack(const PackedWeights& packed, const Block& block, float* out, int64_t out_pitch) const;

 private:
  NibbleMatrix(QuantizedMatrix matrix, const Simd& simd)
      : matrix_(std::move(matrix)), functions_(simd.nibbles) {}
  float weight_offset() const { return static_cast<float>(matrix_.format().offset - 8); }
  int64_t panel_bytes() const { return groups_ * NibblePanel::group_bytes(has_half_scales_); }
  void pack_column(const QuantizedRow& row, int64_t lane, std::byte* panel) const;

  QuantizedMatrix matrix_;
  NibbleFunctions functions_;
  WeightSources sources_;
  schedule::Variable column_variable_{};
  int64_t columns_ = 0;
  int64_t groups_ = 0;
  bool has_half_scales_ = false;
};

/// One for each product of the kernel, or none unless all have one. A reduction has them only where it may
/// round.
std::vector<NibbleMatrix> nibble_matrices_of(const schedule::Kernel& kernel, const CompileContext& context);

}  // namespace ingot::cpu
