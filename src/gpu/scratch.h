#pragma once

#include "gpu/gpu_backend.h"

namespace ingot::gpu {

/// The sizes at which to time a plan: the typical ones, unless they break a guard or need far more memory
/// than the traced call.
std::vector<int64_t> sizes_for_tuning(const schedule::Plan& plan, const SizeTrace* trace);

/// Zeros and ones that stand in for the tensors of a call, so that timing touches nothing of the user's.
class Scratch {
 public:
  Scratch(GpuBackend& backend, const schedule::Plan& plan, std::vector<int64_t> sizes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::vector<int64_t>& sizes() const { return sizes_; }
  const schedule::MemoryLayout& memory() const { return memory_; }
  const Addresses& addresses() const { return addresses_; }

 private:
  std::vector<int64_t> sizes_;
  schedule::MemoryLayout memory_;
  /// Never read: zeros need not be valid indices.
  FaultRecord fault_;
  std::vector<std::shared_ptr<const Storage>> storages_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<void*> states_;
  std::vector<void*> arena_;
  Addresses addresses_;
};

}  // namespace ingot::gpu
