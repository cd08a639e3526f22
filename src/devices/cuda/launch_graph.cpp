#include "devices/cuda/launch_graph.h"

namespace ingot::cuda {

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
    node.arguments.resolve(launches[position], addresses);
    const KernelNodeParameters kernel = node.arguments.parameters(launches[position]);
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
    if (!node.arguments.resolve(launches_[position], addresses)) continue;
    const KernelNodeParameters kernel = node.arguments.parameters(launches_[position]);
    check(driver().update_kernel_node(exec_.get(), node.handle, &kernel), "point a kernel at new tensors");
  }
}

void LaunchGraph::launch(Stream stream) const {
  check(driver().launch_graph(exec_.get(), stream), "launch a graph");
}

void launch_each(gpu::LaunchSpan launches, const gpu::Addresses& addresses, bool overlap, Stream stream) {
  Arguments arguments;
  for (const gpu::Launch& launch : launches) {
    arguments.resolve(launch, addresses);
    const KernelNodeParameters kernel = arguments.parameters(launch);
    // The first kernel reads the call's inputs without waiting, so it must not start early.
    const unsigned attributes = overlap && &launch != launches.data() ? 1 : 0;
    const LaunchConfig config{{kernel.grid[0], 1, 1}, {kernel.block[0], 1, 1},
                              kernel.shared_bytes,    stream,
                              &kProgrammaticLaunch,   attributes};
    check(driver().launch_kernel(&config, kernel.function, kernel.arguments, nullptr), "launch a kernel");
  }
}

}  // namespace ingot::cuda
