#pragma once

#include <cstdint>
#include <optional>

#include "core/capabilities.h"

namespace ingot::gpu {

/// Units with which a subgroup multiplies two small matrices of float16, and sums in float32.
struct MatrixUnits {
  /// Each is 8 or 16. The depth counts 16-bit elements.
  int rows = 16;
  int columns = 16;
  int depth = 16;
  bool has_bfloat16 = false;
  bool has_tf32 = false;
  /// Three products in TF32 take less time than one in float32 without the units.
  bool has_fast_tf32 = false;
  /// Matrices are 16 by 16, on 32 lanes. Element `e` of lane `l` is at row `l / 4 + e / 2 % 2 * 8` and column
  /// `e / 4 * 8 + l % 4 * 2 + e % 2`, in sums and left matrices alike. Where no layout is promised, elements
  /// are reached through shared memory.
  bool has_known_layout = false;
};

/// All that the kernel writers and the plan compiler may assume of a GPU. They never ask for its maker, so
/// tests can describe any.
struct Target {
  Capabilities capabilities{.is_gpu = true};
  std::optional<MatrixUnits> matrices;
  /// Copies to shared memory that go on in the background.
  bool has_async_copies = false;
  bool has_warpgroup_products = false;
  /// An engine copies boxes of tensors to shared memory, for warpgroup products.
  bool has_bulk_copies = false;
  /// The most workgroups that can run side by side and write each other's shared memory.
  int largest_cluster = 1;
  /// A kernel may start, and fetch its weights, while the one before it still runs.
  bool overlaps_launches = false;
  /// Independent kernels become one launch. That needs shared arrays that can lie over each other.
  bool shares_launches = false;
  /// The driver ends a thread's loops after so many trips, without a word. Kernels then check for it.
  bool cuts_loops_short = false;
  std::int64_t max_grid_width = 65535;
  std::int64_t max_grid_height = 65535;
};

}  // namespace ingot::gpu
