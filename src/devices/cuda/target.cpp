#include "devices/cuda/target.h"

#include <climits>

#include "core/switches.h"

namespace ingot::cuda {

Target Target::describe(int architecture, int processor_count, int shared_memory_bytes) {
  const bool has_matrix_units = architecture >= 80 && !is_disabled("matrix_units");
  Target target;
  target.architecture = architecture;
  target.capabilities = {.is_gpu = true,
                         .processor_count = processor_count,
                         .max_workgroup_size = 1024,
                         .shared_memory_bytes = shared_memory_bytes,
                         .subgroup_size = 32,
                         .has_tiled_attention = has_matrix_units};
  if (has_matrix_units) {
    const bool is_for_servers = architecture == 80 || architecture == 90 || architecture / 10 == 10;
    target.matrices = gpu::MatrixUnits{
        .has_bfloat16 = true, .has_tf32 = true, .has_fast_tf32 = is_for_servers, .has_known_layout = true};
    target.capabilities.has_tiled_float32_attention = is_for_servers && !is_disabled("split_floats");
  }
  target.has_async_copies = has_matrix_units;
  target.has_warpgroup_products = has_matrix_units && architecture == 90 && !is_disabled("warpgroups");
  target.has_bulk_copies = target.has_warpgroup_products && !is_disabled("bulk_copies");
  // The most that CUDA calls portable. A part of a GPU may have less, so the driver is asked for each kernel.
  if (architecture >= 90 && !is_disabled("clusters")) target.largest_cluster = 8;
  target.overlaps_launches = architecture >= 90 && !is_disabled("overlap");
  target.shares_launches = !is_disabled("shared_launches");
  target.max_grid_width = INT_MAX;
  target.max_grid_height = 1;
  return target;
}

}  // namespace ingot::cuda
