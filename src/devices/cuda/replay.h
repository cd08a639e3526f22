#pragma once

#include <memory>

#include "devices/cuda/driver.h"
#include "gpu/gpu_backend.h"

namespace ingot::cuda {

/// Runs launch lists on one GPU: on the caller's stream, on the thread's own for a call that waits, and on
/// the device's own for one that does not.
class Replayer {
 public:
  Replayer(ContextHandle context, bool overlaps_launches);

  /// Its first `plain_runs` launch kernel by kernel, and the later ones a graph.
  std::unique_ptr<gpu::Recording> record(gpu::LaunchSpan launches, int plain_runs);
  /// As those of GpuBackend.
  gpu::Stopwatch stopwatch(const std::vector<gpu::LaunchSpan>& pieces, const gpu::Addresses& addresses) const;
  bool is_capturing(Stream stream) const;

 private:
  class GraphRecording;
  class Mark;
  class MarkFence;

  ContextHandle context_;
  bool overlaps_launches_;
  Stream own_stream_ = nullptr;
  /// Of the call that was started last. The next follows it, on whichever stream.
  std::shared_ptr<Mark> last_end_;
  Stream last_stream_ = nullptr;
};

}  // namespace ingot::cuda
