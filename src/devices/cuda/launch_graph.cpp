#include "devices/cuda/launch_graph.h"

#include <utility>

namespace ingot::cuda {
namespace {

/// Says whether any value is new. An int argument is read from the low half of its slot.
bool resolve(const gpu::Launch& launch, const gpu::Addresses& addresses, std::vector<std::uint64_t>& values) {
  values.resize(launch.arguments.size());
  bool changed = false;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint64_t value = launch.arguments[i].resolve(addresses);
    changed |= std::exchange(values[i], value) != value;
  }
  return changed;
}

KernelNodeParameters node_parameters(const gpu::Launch& launch, std::vector<std::uint64_t>& values,
                                     std::vector<void*>& pointers) {
  const auto& kernel = static_cast<const Kernel&>(*launch.kernel);
  pointers.clear();
  for (std::uint64_t& value : values) pointers.push_back(&value);
  return {
      kernel.function, {launch.grid[0], 1, 1}, {kernel.threads, 1, 1}, kernel.shared_bytes, pointers.data()};
}

}  // namespace

LaunchGraph::LaunchGraph(gpu::LaunchSpan launches, const gpu::Addresses& addresses, bool overlap)
    : launches_(launches),
      nodes_(launches.size()),
      graph_(nullptr, driver().destroy_graph),
      exec_(nullptr, driver().destroy_exec) {
  GraphHandle graph = nullptr;
  check(driver().create_graph(&graph, 0), "create a graph");
  graph_.reset(graph);
  watch_.has_changed(addresses);
  for (std::size_t position = 0; position < launches.size(); ++position) {
    Node& node = nodes_[position];
    resolve(launches[position], addresses, node.values);
    const KernelNodeParameters kernel = node_parameters(launches[position], node.values, node.pointers);
    const GraphNode* previous = position > 0 ? &nodes_[position - 1].handle : nullptr;
    const bool follows_plainly = previous != nullptr && !overlap;
    check(driver().add_kernel_node(&node.handle, graph, follows_plainly ? previous : nullptr,
                                   follows_plainly ? 1 : 0, &kernel),
          "add a kernel to a graph");
    if (previous != nullptr && overlap)
      check(driver().add_edges(graph, previous, &node.handle, &kProgrammaticEdge, 1), "chain two kernels");
  }
  GraphExec exec = nullptr;
  check(driver().instantiate(&exec, graph, 0), "instantiate a graph");
  exec_.reset(exec);
}

void LaunchGraph::rebind(const gpu::Addresses& addresses) {
  if (!watch_.has_changed(addresses)) return;
  for (std::size_t position = 0; position < nodes_.size(); ++position) {
    Node& node = nodes_[position];
    if (!resolve(launches_[position], addresses, node.values)) continue;
    const KernelNodeParameters kernel = node_parameters(launches_[position], node.values, node.pointers);
    check(driver().update_kernel_node(exec_.get(), node.handle, &kernel), "point a kernel at new tensors");
  }
}

void LaunchGraph::launch(Stream stream) const {
  check(driver().launch_graph(exec_.get(), stream), "launch a graph");
}

void launch_each(gpu::LaunchSpan launches, const gpu::Addresses& addresses, bool overlap, Stream stream) {
  std::vector<std::uint64_t> values;
  std::vector<void*> pointers;
  for (const gpu::Launch& launch : launches) {
    resolve(launch, addresses, values);
    const KernelNodeParameters kernel = node_parameters(launch, values, pointers);
    // The first kernel reads the call's inputs without waiting, so it must not start early.
    const unsigned attributes = overlap && &launch != launches.data() ? 1 : 0;
    const LaunchConfig config{{kernel.grid[0], 1, 1}, {kernel.block[0], 1, 1},
                              kernel.shared_bytes,    stream,
                              &kProgrammaticLaunch,   attributes};
    check(driver().launch_kernel(&config, kernel.function, kernel.arguments, nullptr), "launch a kernel");
  }
}

}  // namespace ingot::cuda
