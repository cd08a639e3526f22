#pragma once

#include <vector>

#include "gpu/writers/emitter.h"

// Maps and reductions.
namespace ingot::gpu {

/// How a Map or Reduce is spread over threads. All counts are powers of two.
struct RowTiling {
  int threads = 256;
  /// Threads that share the columns of a row.
  int lanes = 1;
  /// Adjacent columns, and adjacent rows, that one thread takes at a time. Each divides its extent.
  int columns = 1;
  int rows = 1;
  /// Whether neighbouring threads take neighbouring rows, because that is how the data lies.
  bool rows_adjacent = true;
  /// As Geometry::residents.
  int residents = 1;

  bool operator==(const RowTiling&) const = default;
};

/// Tilings worth trying with `threads` per workgroup, the likeliest first. Never empty.
std::vector<RowTiling> row_tilings(const Context& context, const schedule::Kernel& kernel, int threads);
/// As Variant::write.
Size write_rows(Emitter& emitter, const RowTiling& tiling);

}  // namespace ingot::gpu
