#pragma once

#include "gpu/gpu_backend.h"

namespace ingot::gpu {

/// Zeros that stand in for the tensors of a call, so that timing touches nothing of the user's.
class Scratch {
 public:
  Scratch(GpuBackend& backend, const schedule::Plan& plan) : fault_(backend.allocate_fault()) {
    const auto add_zeros = [&](std::vector<void*>& addresses, std::size_t size) {
      addresses.push_back(storages_.emplace_back(backend.allocate(size))->address);
      backend.fill_zero(addresses.back(), size);
    };
    for (const TensorType& type : plan.inputs) add_zeros(inputs_, type.byte_count());
    for (const TensorType& type : plan.outputs) add_zeros(outputs_, type.byte_count());
    for (const TensorType& type : plan.states) add_zeros(states_, type.byte_count());
    for (const std::size_t size : plan.arena_blocks) add_zeros(arena_, size);
    addresses_ = {{inputs_, outputs_, states_, arena_}, fault_.device_address};
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const Addresses& addresses() const { return addresses_; }

 private:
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
