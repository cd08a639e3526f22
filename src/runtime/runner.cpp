#include "runtime/runner.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/device_use.h"
#include "core/fail.h"
#include "core/memory_limit.h"
#include "runtime/queue.h"

namespace ingot::runtime {
namespace {

constexpr std::size_t kMostRecent = 64;

/// Lets go of the caller's tensors, however the call ends.
class StagingRelease {
 public:
  explicit StagingRelease(Staging& staging) : staging_(staging) {}
  StagingRelease(const StagingRelease&) = delete;
  StagingRelease& operator=(const StagingRelease&) = delete;
  ~StagingRelease() { staging_.release(); }

 private:
  Staging& staging_;
};

/// Where sizes vary, enough for the whole range if that is little, and else up to an eighth more than is
/// needed. Lengths that rise then seldom allocate.
std::vector<std::size_t> blocks_to_allocate(const SizedGraph& graph, const Capabilities& device) {
  constexpr std::size_t kLittleBytes = 256 << 20;
  const schedule::Plan& plan = graph.graph->plan;
  std::vector<std::size_t> blocks = graph.memory.blocks;
  if (plan.stacking.empty()) return blocks;
  const bool takes_range = plan.memory.arena_bytes <= std::min(kLittleBytes, memory_limit_of(device) / 16);
  for (std::size_t& bytes : blocks) {
    const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 8, 1);
    bytes = std::max((bytes + step - 1) / step * step, takes_range ? plan.memory.arena_bytes : 0);
    bytes = std::min(bytes, graph.memory.block_bytes);
  }
  return blocks;
}

}  // namespace

void launch_plainly(const SizedGraph& graph, const Bindings& bindings,
                    std::span<const std::shared_ptr<StateBuffer>> states) {
  run_on_states(*graph.executable, bindings, states);
}

bool is_capturing(Device device, void* stream) {
  return stream != nullptr && usable_backend(device).is_capturing(stream);
}

Runner::Runner(std::shared_ptr<Planner> planner, Workspace& workspace)
    : planner_(std::move(planner)), device_(planner_->device()), workspace_(workspace), staging_(device_) {}

void Runner::call(std::span<const Tensor> arguments, std::vector<Tensor>& results, void* stream,
                  const Launcher& launch) {
  const StagingRelease release(staging_);
  staging_.bind_inputs(arguments, stream);
  last_ = graph_for(arguments, stream);
  staging_.bind_outputs(last_->outputs, results);
  const Bindings bindings = bindings_for(*last_, staging_.outputs(), stream);
  launch(*last_, bindings, workspace_.state.buffers(bindings.states.size()));
  staging_.deliver(results);
}

BoundCall Runner::bind(std::span<const Tensor> arguments, std::vector<Tensor>& results, void* stream) {
  const StagingRelease release(staging_);
  // Only a device that has streams has a use for one, beyond waiting for it.
  BoundCall bound{.inputs = inputs_in_place(arguments, stream),
                  .stream = device_.backend().has_streams() ? stream : nullptr};
  staging_.bind_inputs(bound.inputs, nullptr);
  last_ = graph_for(bound.inputs, bound.stream);
  staging_.bind_outputs(last_->outputs, results);
  require_outputs_in_place(results);
  const auto states =
      workspace_.state.buffers(bindings_for(*last_, staging_.outputs(), bound.stream).states.size());
  bound.executable = {last_, last_->executable.get()};
  bound.outputs = results;
  bound.states.assign(states.begin(), states.end());
  bound.arena = workspace_.arena;
  return bound;
}

/// Copies get new tensors, since the staging buffers would be overwritten while the call is queued.
std::vector<Tensor> Runner::inputs_in_place(std::span<const Tensor> arguments, void* stream) const {
  std::vector<Tensor> tensors(arguments.begin(), arguments.end());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (staging_.is_usable_in_place(tensors[i])) continue;
    if (is_capturing(device_, stream)) {
      fail(
          "input {} would be copied only once, not with each replay of the graph; give a row-major tensor on "
          "{}",
          i, device_.name());
    }
    if (stream != nullptr) tensors[i].device().backend().finish_stream(stream);
    tensors[i] = Tensor::empty(tensors[i].dtype(), tensors[i].shape(), device_);
    tensors[i].copy_from(arguments[i]);
  }
  return tensors;
}

void Runner::require_outputs_in_place(std::span<const Tensor> results) const {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].data() == staging_.outputs()[i] || results[i].element_count() == 0) continue;
    fail(
        "output {} of a call that does not wait must be row-major on {}, aligned to {} bytes and apart from "
        "the other tensors; leave it out to get a new one",
        i, device_.name(), kBindingAlignment);
  }
}

std::shared_ptr<const SizedGraph> Runner::graph_for(std::span<const Tensor> arguments, void* stream) {
  answers_.clear();
  for (;;) {
    const Recent& step = next_step(arguments, stream);
    if (!step.question) return step.graph;
    run_probe(step, stream);
  }
}

const Runner::Recent& Runner::next_step(std::span<const Tensor> arguments, void* stream) {
  const auto found = std::find_if(recent_.begin(), recent_.end(), [&](const Recent& recent) {
    return recent.answers == answers_ && std::equal(arguments.begin(), arguments.end(), recent.inputs.begin(),
                                                    recent.inputs.end(), has_type);
  });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return recent_.front();
  }
  // Compiling and allocating wait for the whole device, which would break the capture.
  if (is_capturing(device_, stream))
    fail_unsupported("it has not been compiled for these shapes; call it once before capturing a graph");
  std::vector<TensorType> inputs;
  for (const Tensor& argument : arguments) inputs.push_back({argument.dtype(), argument.shape()});
  if (std::optional<Planner::Match> match = planner_->find(inputs, answers_))
    return remember(inputs, std::move(*match));
  return remember(inputs, planner_->make(inputs, answers_, [&](Planner::Match probe) {
    run_probe(remember(inputs, std::move(probe)), stream);
  }));
}

const Runner::Recent& Runner::remember(const std::vector<TensorType>& inputs, Planner::Match match) {
  recent_.push_front({inputs, answers_, match.plan->question,
                      std::make_shared<const SizedGraph>(match.plan->graph, std::move(match.sizes))});
  if (recent_.size() > kMostRecent) recent_.pop_back();
  return recent_.front();
}

void Runner::run_probe(const Recent& probe, void* stream) {
  if (is_capturing(device_, stream))
    fail_unsupported(
        "a shape depends on the data, which the host must wait for, so it cannot go into a graph");
  Queue::finish(device_);
  std::array<std::byte, sizeof(int64_t)> value{};
  if (!probe_result_) probe_result_ = device_.backend().allocate(value.size());
  probe.graph->executable->run(bindings_for(*probe.graph, {&probe_result_->address, 1}, stream));
  const DType dtype = probe.graph->outputs.front().dtype;
  device_.backend().download(value.data(), probe_result_->address, size_of(dtype));
  answers_.push_back({probe.question.value(), Scalar::load(dtype, value.data()).bits()});
}

Bindings Runner::bindings_for(const SizedGraph& graph, std::span<void* const> results, void* stream) {
  std::shared_ptr<const Arena>& arena = workspace_.arena;
  if (!arena || !arena->holds(graph.memory.blocks)) {
    arena.reset();  // so that the two never take memory together
    arena = std::make_shared<const Arena>(device_.backend(),
                                          blocks_to_allocate(graph, device_.backend().capabilities()));
  }
  return {staging_.inputs(), results, workspace_.state.addresses(graph.graph->plan.states),
          arena->addresses(), stream};
}

}  // namespace ingot::runtime
