#pragma once

#include <vector>

#include "codegen/variants.h"

// The kernels that every GPU runs. Each writer appends one kernel's statements to the emitter's source, for
// workgroups of the given size, and returns how many workgroups to launch.
namespace ingot::codegen {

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
  /// As Variant::residents.
  int residents = 1;

  bool operator==(const RowTiling&) const = default;
};

/// Tilings worth trying with `threads` per workgroup, the likeliest first. Never empty.
std::vector<RowTiling> row_tilings(const Context& context, const schedule::Kernel& kernel, int threads);
int64_t write_rows(Emitter& emitter, const RowTiling& tiling);

/// A Contraction in registers and shared memory, without matrix units. Never empty.
std::vector<Variant> register_product_variants(const Context& context, const schedule::Kernel& kernel);

/// Attention with a workgroup for each query, or for a few that share their keys, as in decoding. It reads no
/// key or value that the bias masks out. Never empty.
std::vector<Variant> query_attention_variants(const Context& context, const schedule::Kernel& kernel);

/// A Scan, Sort or Accumulate.
int64_t write_ordered(Emitter& emitter, int threads);

}  // namespace ingot::codegen
