#pragma once

#include <vector>

#include "gpu/writers/emitter.h"

// Maps and reductions.
namespace ingot::gpu {

/// Rows that read mostly the same elements, as neighbouring pixels of a depthwise convolution do. One thread
/// takes them all, and so loads each element once. In a transposition they read adjacent ones.
struct Strip {
  int length = 1;
  /// Between its rows.
  int64_t stride = 1;
  /// The columns within which they share, and which are therefore taken together.
  int columns = 1;

  bool operator==(const Strip&) const = default;
};

/// The one of more than half of `most` rows that saves most of this load; one of length 1 if there is none.
Strip find_strip(const schedule::Kernel& kernel, ExprId load, int most);

/// How a Map or Reduce is spread over threads. All counts but a strip's are powers of two.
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
  /// The thread takes `rows` adjacent rows at each place of it.
  Strip strip;

  int rows_of_thread() const { return rows * strip.length; }
  bool operator==(const RowTiling&) const = default;
};

/// Tilings worth trying with `threads` per workgroup, the likeliest first. Never empty.
std::vector<RowTiling> row_tilings(const Context& context, const schedule::Kernel& kernel, int threads);
/// As Variant::write.
Size write_rows(Emitter& emitter, const RowTiling& tiling);

}  // namespace ingot::gpu
