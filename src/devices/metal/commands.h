#pragma once

#include <mutex>

#include "devices/metal/memory.h"
#include "gpu/gpu_backend.h"

namespace ingot::metal {

/// Encodes launches into command buffers, on Ingot's queue or on the one that a call names as its stream.
class Commands {
 public:
  Commands(Id device, const Memory& memory);

  std::unique_ptr<gpu::Recording> record(gpu::LaunchSpan launches);
  gpu::Stopwatch stopwatch(const std::vector<gpu::LaunchSpan>& pieces, const gpu::Addresses& addresses);
  /// Waits for all that an application has committed to its queue.
  void finish(void* stream) const;

 private:
  class Encoding;

  Id queue_for(void* stream) const;

  Id device_;
  const Memory& memory_;
  Owned queue_;
  /// Of the call that was started last. Calls are started one at a time.
  Id last_queue_ = nullptr;
  std::weak_ptr<ObjectTag> last_started_;
};

}  // namespace ingot::metal
