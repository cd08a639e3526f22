#pragma once

#include <memory>
#include <vector>

#include "devices/cuda/arguments.h"

namespace ingot::cuda {

/// A chain of kernels as a CUDA graph. Its device's context must be current for all but destruction.
class LaunchGraph {
 public:
  /// The launches must outlive it. With `overlap`, each kernel may start while the one before it runs.
  LaunchGraph(gpu::LaunchSpan launches, const gpu::Addresses& addresses, bool overlap);

  /// Updates only the kernels that see an address change. Launches that are under way keep theirs.
  void rebind(const gpu::Addresses& addresses);
  void launch(Stream stream) const;

 private:
  struct Node {
    GraphNode handle = nullptr;
    Arguments arguments;
  };

  gpu::LaunchSpan launches_;
  std::vector<Node> nodes_;
  gpu::AddressWatch watch_;
  std::unique_ptr<GraphTag, Status (*)(GraphHandle)> graph_;
  std::unique_ptr<GraphExecTag, Status (*)(GraphExec)> exec_;
};

/// The same chain, kernel by kernel. A stream that is being captured takes no graph.
void launch_each(gpu::LaunchSpan launches, const gpu::Addresses& addresses, bool overlap, Stream stream);

}  // namespace ingot::cuda
