#pragma once

#include "gpu/gpu_backend.h"

namespace ingot::gpu {

/// What a GPU got wrong, though its driver promised it.
struct Defects {
  /// Threads are not numbered one by one through the workgroup.
  bool numbering = false;
  bool shuffles = false;
  /// Infinities or NaN are lost.
  bool infinities = false;
  /// A product with a constant zero is zero, whatever the other factor.
  bool zero_products = false;
  /// `x - x` or `0 / x` is zero, whatever `x` is.
  bool cancellations = false;
  bool float16_rounding = false;
  /// See Target::cuts_loops_short.
  bool long_loops = false;
};

/// Runs a small kernel that tries each of those, once for each GpuBackend::identity; then the disk cache
/// answers.
Defects probe(GpuBackend& backend);

/// For matrix units whose layout no driver promises: as much of them as loads, multiplies, scales and stores
/// rightly, with a notice for the rest. Cached likewise.
std::optional<MatrixUnits> proven_matrix_units(GpuBackend& backend);
/// Whether they have the known layout after all.
bool proves_known_layout(GpuBackend& backend);

/// Throws a Device error if a defect is left that no kernel can work round.
void refuse_if_defective(const GpuBackend& backend, const Defects& defects);

}  // namespace ingot::gpu
