#pragma once

#include "devices/metal/api.h"
#include "gpu/gpu_backend.h"

namespace ingot::metal {

inline constexpr int kSubgroupSize = 32;
/// Parameters are passed by value, 8 bytes each, and Metal takes 4 KiB that way.
inline constexpr std::size_t kMostParameters = 512;

struct Pipeline final : gpu::LoadedKernel {
  Owned handle;
  int threads = 0;
  std::int64_t shared_bytes = 0;
  std::vector<gpu::Parameter> parameters;
};

/// Whether the system's compiler knows the language that has bfloat.
bool has_bfloat(Id device);

/// Each kernel is a library of its own, because the system caches what it compiles by the whole source.
std::shared_ptr<const Pipeline> build_pipeline(Id device, const gpu::Source& source, bool with_bfloat);

}  // namespace ingot::metal
