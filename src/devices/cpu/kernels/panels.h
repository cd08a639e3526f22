#pragma once

#include <memory>

#include "devices/cpu/kernels/blocks.h"
#include "devices/cpu/kernels/compiled_kernel.h"
#include "devices/cpu/kernels/packed_weights.h"
#include "devices/cpu/quantized_matrix.h"

namespace ingot::cpu {

/// Lays out the right operand of a product as Simd::multiply reads it: a row of columns for each depth, with
/// zeros up to a whole vector.
class PanelPacker {
 public:
  PanelPacker(const schedule::Kernel& kernel, schedule::ExprId value, schedule::Variable columns,
              schedule::Variable depth, const Simd& simd, ScratchLayout& layout);

  /// The floats from one depth to the next in a panel of `columns`.
  int64_t pitch(int64_t columns) const { return round_up(columns, simd_.vector_width); }
  /// `block` has the depths as its rows, and at most a panel's columns as its lanes.
  void pack(LaunchState& launch, std::byte* scratch, const Block& block, float* panel) const;
  /// As `pack`, but returns a view of the operand's buffer if that has the layout already.
  Tile read(LaunchState& launch, std::byte* scratch, const Block& block, float* panel) const;

 private:
  /// `piece` has columns as its rows, and depths as its lanes.
  Tile read_piece(LaunchState& launch, std::byte* scratch, const Block& piece) const;

  const Simd& simd_;
  schedule::Variable columns_;
  std::optional<QuantizedMatrix> quantized_;
  bool transposes_;
  BlockEvaluator reader_;
  std::size_t staging_offset_ = 0;
};

/// The whole right operand of a Contraction as panels, one after another, for each batch that differs. Null
/// unless it is made of float32 constants alone, in sizes that do not vary: narrower weights would grow, so
/// they are packed piece by piece as they are used. `buffers` has the constants' addresses.
std::shared_ptr<const PackedWeights> pack_float_panels(const schedule::Kernel& kernel,
                                                       const CompileContext& context,
                                                       std::span<std::byte* const> buffers);

}  // namespace ingot::cpu
