#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "gpu/writers/emitter.h"

namespace ingot::gpu {

/// One way to write a kernel. All variants of a kernel compute the same, up to the order of sums.
struct Variant {
  /// Names the choice in dumps and in the tuning cache.
  std::string name;
  Geometry geometry;
  /// Appends the statements and returns the number of workgroups. It also serves the other kernels of a
  /// launch.
  std::function<Size(Emitter&)> write;
  /// An estimate, where variants of several families are ranked together.
  double cycles = 0;
};

/// The kernels of one launch: of one kind, and independent of each other.
using KernelList = std::span<const schedule::Kernel* const>;

/// Those that use the matrix units, the likeliest first. Empty if the kernels have no use for them.
std::vector<Variant> matrix_variants(const Context& context, KernelList kernels, bool allow_tf32);

/// Those that need no matrix units, the likeliest first.
std::vector<Variant> portable_variants(const Context& context, const schedule::Kernel& kernel);

}  // namespace ingot::gpu
