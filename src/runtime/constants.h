#pragma once

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/backend.h"
#include "ingot/tensor.h"
#include "ir/weight.h"

namespace ingot::runtime {

/// The weights on one device, each there once for as long as some plan holds it. Safe to use from any thread.
class ConstantCache {
 public:
  explicit ConstantCache(Device device) : device_(device) {}

  Device device() const { return device_; }
  Constants acquire(std::span<const std::shared_ptr<const ir::Weight>> weights);
  /// On a thread of its own, where a GPU has much to receive. The weights must outlive the result.
  std::future<Constants> start_acquiring(std::span<const std::shared_ptr<const ir::Weight>> weights);

 private:
  std::shared_ptr<const Storage> place(const std::shared_ptr<const ir::Weight>& weight,
                                       std::shared_ptr<const Storage>& scratch) const;

  Device device_;
  std::mutex mutex_;
  std::map<Digest, std::weak_ptr<const Storage>> placed_;
};

/// The weight's value on the CPU, computed if it has a recipe. It may be the file's own bytes: do not write
/// to it.
Tensor host_tensor(const std::shared_ptr<const ir::Weight>& weight);

}  // namespace ingot::runtime
