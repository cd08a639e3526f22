#pragma once

#include <vector>

#include "codegen/variants.h"
#include "devices/cuda/target.h"

namespace ingot::cuda {

/// The parameters of `Product` in matrix.cuh.
struct MatrixTiling {
  int rows;
  int columns;
  int row_warps;
  int column_warps;
  int depth_warps;
  bool on_warpgroups;
  int splits = 1;
  /// The most that may be used; a short product takes fewer.
  int stages = 4;

  int threads() const { return 32 * row_warps * column_warps * depth_warps; }
  int64_t shared_bytes(int64_t steps) const;
  /// How many steps are on their way from memory at a time.
  int ahead(int64_t steps) const;
};

/// How many tiles of 128 bytes cover the kernel's depth.
int64_t depth_steps(const schedule::Kernel& kernel);

int64_t write_matrix_product(codegen::Emitter& emitter, const MatrixTiling& tiling);

/// Tensor-core variants for Contractions of one dtype that share a launch, the likeliest first.
std::vector<codegen::Variant> matrix_product_variants(const codegen::Context& context, const Target& target,
                                                      std::span<const schedule::Kernel* const> kernels);

/// Tensor-core variants of a half-precision Attention, the likeliest first.
std::vector<codegen::Variant> tiled_attention_variants(const codegen::Context& context,
                                                       const schedule::Kernel& kernel);

}  // namespace ingot::cuda
