#include "devices/cuda/launch_graph.h"

#include <algorithm>

namespace ingot::cuda {
namespace {

void* address_of(const schedule::Buffer& buffer, const FixedAddresses& fixed, const Bindings& bindings) {
  switch (buffer.kind) {
    case schedule::Buffer::Kind::Input: return bindings.inputs[buffer.slot];
    case schedule::Buffer::Kind::Output: return bindings.outputs[buffer.slot];
    case schedule::Buffer::Kind::State: return bindings.states[buffer.slot];
    case schedule::Buffer::Kind::Constant: return fixed.constants[buffer.slot]->address;
    case schedule::Buffer::Kind::Temporary: break;
  }
  return static_cast<std::byte*>(bindings.arena) + buffer.offset;
}

/// Lists every address of `bindings` in `addresses`, and says whether they differ from those that were there.
bool note_addresses(const Bindings& bindings, std::vector<void*>& addresses) {
  addresses.resize(bindings.inputs.size() + bindings.outputs.size() + bindings.states.size() + 1);
  bool changed = false;
  auto slot = addresses.begin();
  for (const auto group :
       {bindings.inputs, bindings.outputs, bindings.states, std::span<void* const>(&bindings.arena, 1)}) {
    changed |= !std::equal(group.begin(), group.end(), slot);
    slot = std::copy(group.begin(), group.end(), slot);
  }
  return changed;
}

}  // namespace

GraphStep GraphStep::of(const KernelText& text, LoadedKernel kernel, std::vector<schedule::Buffer> buffers) {
  return {std::move(kernel),
          std::move(buffers),
          text.numbers,
          static_cast<unsigned>(text.blocks),
          static_cast<unsigned>(text.threads),
          static_cast<unsigned>(text.shared_bytes)};
}

LaunchGraph::LaunchGraph(std::span<const GraphStep> steps, const FixedAddresses& fixed,
                         const Bindings& bindings, bool overlap)
    : steps_(steps),
      fixed_(fixed),
      nodes_(steps.size()),
      graph_(nullptr, driver().destroy_graph),
      exec_(nullptr, driver().destroy_exec) {
  GraphHandle graph = nullptr;
  check(driver().create_graph(&graph, 0), "create a graph");
  graph_.reset(graph);
  note_addresses(bindings, bound_);
  for (std::size_t position = 0; position < steps.size(); ++position) {
    Node& node = nodes_[position];
    node.values.resize(steps[position].buffers.size());
    node.values.push_back(reinterpret_cast<std::uintptr_t>(fixed.errors));
    node.values.insert(node.values.end(), steps[position].numbers.begin(), steps[position].numbers.end());
    for (std::uint64_t& value : node.values) node.arguments.push_back(&value);
    set_addresses(position, bindings);

    const KernelNodeParameters kernel = parameters(position);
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

bool LaunchGraph::set_addresses(std::size_t position, const Bindings& bindings) {
  bool changed = false;
  auto value = nodes_[position].values.begin();
  for (const schedule::Buffer& buffer : steps_[position].buffers) {
    const auto address = reinterpret_cast<std::uintptr_t>(address_of(buffer, fixed_, bindings));
    changed |= *value != address;
    *value++ = address;
  }
  return changed;
}

KernelNodeParameters LaunchGraph::parameters(std::size_t position) {
  const GraphStep& step = steps_[position];
  return {step.kernel.function,
          {step.blocks, 1, 1},
          {step.threads, 1, 1},
          step.shared_bytes,
          nodes_[position].arguments.data(),
          nullptr};
}

void LaunchGraph::rebind(const Bindings& bindings) {
  if (!note_addresses(bindings, bound_)) return;
  for (std::size_t position = 0; position < nodes_.size(); ++position) {
    if (!set_addresses(position, bindings)) continue;
    const KernelNodeParameters kernel = parameters(position);
    check(driver().update_kernel_node(exec_.get(), nodes_[position].handle, &kernel),
          "point a kernel at new tensors");
  }
}

void LaunchGraph::launch(Stream stream) const {
  check(driver().launch_graph(exec_.get(), stream), "launch a graph");
}

}  // namespace ingot::cuda
