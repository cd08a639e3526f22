#pragma once

#include <vector>

#include "devices/cuda/kernel_library.h"

namespace ingot::cuda {

/// What a launch passes to its kernel, in the driver's form.
class Arguments {
 public:
  /// Says whether any value is new.
  bool resolve(const gpu::Launch& launch, const gpu::Addresses& addresses);
  /// With the values that were resolved last. It points into this.
  KernelNodeParameters parameters(const gpu::Launch& launch);

 private:
  /// An int is read from the low half of its slot.
  std::vector<std::uint64_t> values_;
  std::vector<TensorMap> maps_;
  std::vector<void*> pointers_;
};

}  // namespace ingot::cuda
