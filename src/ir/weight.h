#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/digest.h"
#include "core/types.h"

namespace ingot::ir {

class Graph;

/// The content of a constant: row-major host bytes, or a recipe that makes them from other weights. Recipes
/// run when the weight first goes to a device, so that a folded copy of a model never sits in host memory.
struct Weight {
  TensorType type;
  /// Equal identities mean equal bytes, for as long as both weights live.
  Digest identity;
  const std::byte* bytes = nullptr;  // may be unaligned; null with a recipe
  std::shared_ptr<const void> owner;
  std::shared_ptr<const Graph> recipe;  // no inputs, one output of as many bytes
  /// If the recipe does nothing but unpack 4-bit integers: those, two to a byte with the first one low.
  std::shared_ptr<const Weight> nibbles;

  /// Refers to bytes without reading them; the identity comes from their address.
  static std::shared_ptr<const Weight> view(TensorType type, const std::byte* bytes,
                                            std::shared_ptr<const void> owner);
  /// Takes computed bytes; the identity comes from their content.
  static std::shared_ptr<const Weight> own(TensorType type, std::vector<std::byte> bytes);
  static std::shared_ptr<const Weight> derive(Graph recipe);
};

}  // namespace ingot::ir
