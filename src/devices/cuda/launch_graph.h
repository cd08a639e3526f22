#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/backend.h"
#include "devices/cuda/kernel_library.h"

namespace ingot::cuda {

/// One kernel of a graph: what is left of a KernelText once it is compiled.
struct GraphStep {
  LoadedKernel kernel;
  std::vector<schedule::Buffer> buffers;
  std::vector<int64_t> numbers;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;

  static GraphStep of(const KernelText& text, LoadedKernel kernel, std::vector<schedule::Buffer> buffers);
};

/// What a graph's kernels point at, apart from the bindings of a call.
struct FixedAddresses {
  std::span<const std::shared_ptr<const Storage>> constants;
  void* errors;
};

/// A chain of kernels as a CUDA graph. Its device's context must be current for all but destruction.
class LaunchGraph {
 public:
  /// `steps` and `fixed` must outlive it.
  LaunchGraph(std::span<const GraphStep> steps, const FixedAddresses& fixed, const Bindings& bindings,
              bool overlap);

  /// Updates only the kernels that see an address change.
  void rebind(const Bindings& bindings);
  void launch(Stream stream) const;

 private:
  struct Node {
    GraphNode handle = nullptr;
    /// An int argument is read from the low half of its slot.
    std::vector<std::uint64_t> values;
    std::vector<void*> arguments;
  };
  bool set_addresses(std::size_t position, const Bindings& bindings);
  KernelNodeParameters parameters(std::size_t position);

  std::span<const GraphStep> steps_;
  FixedAddresses fixed_;
  std::vector<Node> nodes_;
  std::vector<void*> bound_;
  std::unique_ptr<GraphTag, Status (*)(GraphHandle)> graph_;
  std::unique_ptr<GraphExecTag, Status (*)(GraphExec)> exec_;
};

}  // namespace ingot::cuda
