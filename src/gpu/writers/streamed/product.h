#pragma once

#include "gpu/writers/variants.h"

// A Contraction on workgroups that stay: a producer keeps a ring of stages full, from one tile to the next,
// while two teams multiply and store their results straight from registers.
namespace ingot::gpu {

struct StreamTiling {
  int rows;
  /// A multiple of 32.
  int columns;
  /// The teams take whole tiles in turn, so that one multiplies while the other stores. Otherwise each has
  /// half the rows of every tile.
  bool alternates;
  /// Workgroups that take neighbouring rows, and share the fetching of their columns.
  int cluster = 1;
  int stages = 0;
  int most_workgroups = 0;

  int rows_of_team() const { return alternates ? rows : rows / 2; }
};

inline constexpr int kStreamThreads = 384;

Size write_streamed_product(Emitter& emitter, const StreamTiling& tiling);

/// With estimates, in any order. Empty for a device without bulk copies.
std::vector<Variant> streamed_product_variants(const Context& context, KernelList kernels);

}  // namespace ingot::gpu
