#pragma once

#include "gpu/writers/pipeline.h"
#include "gpu/writers/variants.h"

// A Contraction whose tiles pass through shared memory. A Pipeline brings them, a Multiplier does the
// arithmetic, and an Epilogue stores the results.
namespace ingot::gpu {

/// What multiplies.
enum class Engine : std::uint8_t {
  Threads,     // each by itself, in its registers
  Subgroups,   // with their matrix units
  Warpgroups,  // four subgroups together, straight from shared memory
};

struct ProductTiling {
  int rows;
  int columns;
  /// The workgroup's threads, or its subgroups, along each of the three. Those along the depth sum different
  /// parts of it, which keeps them all busy on a small tile.
  int row_workers;
  int column_workers;
  int depth_workers;
  Engine engine = Engine::Threads;
  /// Of one step, in elements.
  int depth = 0;
  /// The results leave in this many bands of rows, so that they need less shared memory.
  int bands = 1;
  /// Workgroups of a cluster, which share the depth. Each finishes its share of the rows.
  int splits = 1;
  /// The most buffers that the ring of steps may have; see Ring.
  int stages = 0;
  /// Subgroups multiply float32 in parts, instead of rounding it to TF32.
  bool is_in_parts = false;

  int workers() const { return row_workers * column_workers * depth_workers; }
  /// Those that a workgroup finishes at a time.
  int own_rows() const { return rows / bands / splits; }
};

/// What follows from a tiling, for a device and a product of at most `steps` in each workgroup.
struct ProductLayout {
  ProductLayout(const Target& target, const ProductTiling& tiling, DType dtype, int64_t steps);

  int threads;
  Ring ring;
  TileLayout left;
  TileLayout right;
  /// In chunks. Each split and depth worker leaves a part of the results: `own_rows` rows of floats.
  int result_start;
  int result_pitch;
  int size;
};

Size write_tiled_product(Emitter& emitter, const ProductTiling& tiling);

/// With tiles that pass through registers, which every GPU can do. The likeliest few.
std::vector<Variant> staged_product_variants(const Context& context, const schedule::Kernel& kernel,
                                             Engine engine);
/// For matrix units that async copies feed. All that fit, with estimates.
std::vector<Variant> async_product_variants(const Context& context, KernelList kernels, bool is_in_parts);

}  // namespace ingot::gpu
