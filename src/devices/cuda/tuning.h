#pragma once

#include "devices/cuda/executable.h"
#include "devices/cuda/launch_graph.h"

namespace ingot::cuda {

/// Each launch in its fastest known variant, loaded. The GPU's context must be current.
std::vector<GraphStep> tuned_steps(Gpu& gpu, const codegen::Context& context,
                                   const std::vector<Launch>& launches, const FixedAddresses& fixed);

/// Times work on this thread's stream by the GPU's own clock.
class Stopwatch {
 public:
  Stopwatch();
  /// `before` runs first, untimed: it leaves the caches as a previous call would, and hides the host's
  /// delays.
  double microseconds(const LaunchGraph& graph, const LaunchGraph& before) const;

 private:
  std::unique_ptr<EventTag, Status (*)(Event)> start_;
  std::unique_ptr<EventTag, Status (*)(Event)> end_;
};

}  // namespace ingot::cuda
