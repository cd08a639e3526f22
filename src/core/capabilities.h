#pragma once

#include <cstddef>
#include <cstdint>

namespace ingot {

/// What a device can do. The compiler reads this and never a vendor's name, so tests can fake any device.
struct Capabilities {
  bool is_gpu = false;
  bool has_float64 = true;
  /// Cores, or a GPU's multiprocessors: how many workgroups it takes to keep it busy.
  int processor_count = 1;
  std::size_t max_allocation_bytes = SIZE_MAX;
  /// How many started calls it holds at a time. A further one waits for the oldest.
  int queue_depth = 1024;
  /// Multiplies bytes faster than floats.
  bool has_byte_products = false;

  int max_workgroup_size = 256;
  int shared_memory_bytes = 32 << 10;
  /// Lanes that can exchange values directly; 0 makes every reduction go through shared memory.
  int subgroup_size = 0;
  /// Has a kernel for half-precision attention over many queries; without one, that is two products.
  bool has_tiled_attention = false;
  /// That kernel takes float32 too.
  bool has_tiled_float32_attention = false;
};

}  // namespace ingot
