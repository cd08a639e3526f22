#pragma once

#include <initializer_list>

#include "gpu/writers/variants.h"

// What the estimates of tiled products go by. Their numbers are fitted to the tuner's times on Hopper GPUs.
namespace ingot::gpu {

/// At the typical sizes.
struct ProductTraits {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  /// The copy engine can fetch it.
  bool has_left_boxes;
  bool has_right_boxes;
  /// One is more than a load, as quantised weights are.
  bool computes_operand;
  /// Its rows start at odd places, as those of logits often do, so no store is a vector.
  bool has_unaligned_results;
  /// For each result.
  double store_instructions;
  double bytes;
};

std::vector<ProductTraits> traits_of(const Context& context, KernelList kernels);
double bytes_of(std::span<const ProductTraits> products);

/// A little more than the greatest, since work that overlaps still hinders.
double soft_maximum(std::initializer_list<double> times);

}  // namespace ingot::gpu
