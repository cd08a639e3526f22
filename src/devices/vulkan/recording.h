#pragma once

#include "devices/vulkan/heap.h"
#include "gpu/gpu_backend.h"

namespace ingot::vulkan {

/// Puts launches into command buffers. Safe to use from any thread.
class Recorder {
 public:
  /// `tables` is where kernels find the arguments that are not pushed.
  Recorder(Gpu& gpu, Heap& tables);

  /// A new command buffer can take a driver milliseconds, so the first `borrowing_runs` give theirs back.
  std::unique_ptr<gpu::Recording> record(gpu::LaunchSpan launches, int borrowing_runs);
  /// As that of GpuBackend.
  gpu::Stopwatch stopwatch(std::vector<gpu::LaunchSpan> pieces, const gpu::Addresses& addresses);

  Gpu& gpu() { return gpu_; }
  Heap& tables() { return tables_; }
  /// When it is dropped, it waits until it has run, and is kept for the next caller.
  std::shared_ptr<Commands> borrow_commands();

 private:
  Gpu& gpu_;
  Heap& tables_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Commands>> spare_commands_;
};

}  // namespace ingot::vulkan
