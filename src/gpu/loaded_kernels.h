#pragma once

#include <map>
#include <mutex>

#include "gpu/gpu_backend.h"

namespace ingot::gpu {

/// GpuBackend::load for a device that builds one kernel at a time. Safe to use from any thread.
class LoadedKernels {
 public:
  /// An Error that it throws is a refusal.
  using Build = std::function<std::shared_ptr<const LoadedKernel>(const Source&)>;
  /// Builds, on all cores, those that no plan holds.
  std::vector<Loading> load(std::span<const Source* const> sources, Deadline deadline, const Build& build);

 private:
  std::shared_ptr<const LoadedKernel> find(Digest digest);

  std::mutex mutex_;
  std::string folder_;
  std::map<Digest, std::weak_ptr<const LoadedKernel>> alive_;
};

}  // namespace ingot::gpu
