#include "devices/cuda/target.h"

#include "core/switches.h"

namespace ingot::cuda {

Target Target::describe(int architecture, int processor_count, int shared_memory_bytes) {
  const bool has_matrix_units = architecture >= 80 && !is_disabled("matrix_units");
  return {.architecture = architecture,
          .capabilities = {.is_gpu = true,
                           .processor_count = processor_count,
                           .max_workgroup_size = 1024,
                           .shared_memory_bytes = shared_memory_bytes,
                           .subgroup_size = 32,
                           .has_tiled_attention = has_matrix_units},
          .has_matrix_units = has_matrix_units,
          .has_warpgroup_mma = has_matrix_units && architecture == 90 && !is_disabled("warpgroups"),
          .has_clusters = architecture >= 90 && !is_disabled("clusters"),
          .overlaps_launches = architecture >= 90 && !is_disabled("overlap")};
}

}  // namespace ingot::cuda
