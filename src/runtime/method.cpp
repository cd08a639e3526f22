#include "runtime/method.h"

#include <array>
#include <tuple>

#include "core/device_use.h"
#include "core/fail.h"
#include "core/fork.h"
#include "core/memory_limit.h"
#include "ops/lower.h"
#include "runtime/arena.h"
#include "runtime/plan_cache.h"
#include "runtime/precision.h"
#include "runtime/queue.h"
#include "runtime/signature.h"
#include "runtime/staging.h"

namespace ingot {

class Method::Impl {
 public:
  using Entry = runtime::PlanCache::Entry;

  Impl(std::string name, std::string context, formats::Routine routine,
       std::shared_ptr<runtime::ConstantCache> constants, Precision precision,
       std::shared_ptr<runtime::SharedState> shared)
      : name(std::move(name)),
        context(std::move(context)),
        device(constants->device()),
        inputs(runtime::input_specs(routine)),
        outputs(runtime::output_specs(routine.function)),
        function_(std::move(routine.function)),
        constants_(std::move(constants)),
        precision_(precision),
        staging_(device),
        state_(function_, device, std::move(shared)) {}

  /// Binds a call's tensors, lets `launch` run the executable on them, and hands the outputs over.
  template <class Launch>
  void call(std::span<const Tensor> arguments, std::vector<Tensor>& results, void* stream,
            const Launch& launch) {
    in_turn(arguments, [&] {
      runtime::Queue::finish(device);
      staging_.bind_inputs(arguments, stream);
      last_ = find_plan(arguments, stream);
      staging_.bind_outputs(last_->graph.outputs, results);
      const Bindings bindings = bind(last_->graph, staging_.outputs(), stream);
      launch(last_->graph, bindings, state_.buffers(bindings.states.size()));
      staging_.deliver(results);
    });
  }

  Event start(std::span<const Tensor> arguments, std::vector<Tensor>& results, void* stream) {
    // Only a device that has streams has a use for one, beyond waiting for it.
    void* const own_stream = device.backend().has_streams() ? stream : nullptr;
    std::shared_ptr<runtime::StartedCall> call;
    in_turn(arguments, [&] {
      const bool captures = is_capturing(own_stream);
      runtime::BoundCall bound{.inputs = inputs_in_place(arguments, stream, captures), .stream = own_stream};
      staging_.bind_inputs(bound.inputs, nullptr);
      last_ = find_plan(bound.inputs, own_stream);
      staging_.bind_outputs(last_->graph.outputs, results);
      require_outputs_in_place(results);
      const auto states = state_.buffers(bind(last_->graph, staging_.outputs(), own_stream).states.size());
      bound.executable = {last_, last_->graph.executable.get()};
      bound.outputs = results;
      bound.states.assign(states.begin(), states.end());
      bound.arena = arena_;
      runtime::Queue& queue = runtime::Queue::of(device);
      call = captures ? captured_.emplace_back(queue.capture(std::move(bound), context))
                      : queue.start(std::move(bound), context);
    });
    return Event(call);
  }

  bool is_capturing(void* stream) const {
    return stream != nullptr &&
           in_context(context, [&] { return usable_backend(device).is_capturing(stream); });
  }

  const runtime::State& state() const { return state_; }
  const runtime::ConstantCache& constants() const { return *constants_; }

  MethodStats stats() const {
    if (!last_) return {};
    const runtime::CompiledGraph& graph = last_->graph;
    std::size_t bytes = staging_.device_bytes() + state_.device_bytes() + (arena_ ? arena_->byte_count() : 0);
    for (const auto& constant : graph.constants) bytes += constant->size;
    return {.kernels = static_cast<int>(graph.kernels.size()),
            .launches = graph.executable->launch_count(),
            .device_bytes = bytes,
            .arena_bytes = graph.arena_bytes,
            .peak_live_bytes = graph.peak_live_bytes};
  }

  const std::string name;
  const std::string context;
  const Device device;
  const std::vector<TensorSpec> inputs;
  const std::vector<TensorSpec> outputs;

 private:
  /// Checks the arguments, and does `work` while no peer uses the shared state.
  template <class Work>
  void in_turn(std::span<const Tensor> arguments, const Work& work) {
    const ForkBarrier barrier;
    const auto turn = state_.take_turn();
    try {
      usable_backend(device);
      for (const Tensor& argument : arguments) {
        if (argument.defined()) usable_backend(argument.device());
      }
      runtime::check_inputs(inputs, function_.sizes, arguments);
      work();
      staging_.release();
    } catch (const Error& error) {
      staging_.release();
      rethrow_in(context, error);
    } catch (const std::bad_alloc&) {
      staging_.release();
      fail_exhausted(context);
    }
  }

  /// Copies get new tensors, since the staging buffers would be overwritten while the call is queued.
  std::vector<Tensor> inputs_in_place(std::span<const Tensor> arguments, void* stream, bool captures) const {
    std::vector<Tensor> tensors(arguments.begin(), arguments.end());
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (staging_.is_usable_in_place(tensors[i])) continue;
      if (captures) {
        fail(
            "input {} would be copied only once, not with each replay of the graph; give a row-major tensor "
            "on {}",
            i, device.name());
      }
      if (stream != nullptr) tensors[i].device().backend().finish_stream(stream);
      tensors[i] = Tensor::empty(tensors[i].dtype(), tensors[i].shape(), device);
      tensors[i].copy_from(arguments[i]);
    }
    return tensors;
  }

  void require_outputs_in_place(std::span<const Tensor> results) const {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].data() == staging_.outputs()[i] || results[i].element_count() == 0) continue;
      fail(
          "output {} of a call that does not wait must be row-major on {}, aligned to {} bytes and apart "
          "from the "
          "other tensors; leave it out to get a new one",
          i, device.name(), kBindingAlignment);
    }
  }

  std::shared_ptr<const Entry> find_plan(std::span<const Tensor> arguments, void* stream) {
    probed_.clear();
    while (auto entry = plans_.find(arguments, probed_)) {
      if (!entry->is_probe) return entry;
      probed_.push_back(run_probe(entry->graph, stream));
    }
    return make_plan(arguments, stream);
  }

  std::shared_ptr<const Entry> make_plan(std::span<const Tensor> arguments, void* stream) {
    // Compiling waits for the whole device, which would break the capture.
    if (is_capturing(stream))
      fail_unsupported("it has not been compiled for these shapes; call it once before capturing a graph");
    std::vector<TensorType> types;
    for (const Tensor& argument : arguments) types.push_back({argument.dtype(), argument.shape()});
    const std::vector<Scalar> known = std::exchange(probed_, {});
    const auto probe = [&](const ir::Graph& graph, ir::NodeId node) {
      if (probed_.size() < known.size()) return probed_.emplace_back(known[probed_.size()]);
      const auto entry = plans_.add({types, probed_, true, compile(prefix_of(graph, node), nullptr)});
      return probed_.emplace_back(run_probe(entry->graph, stream));
    };
    runtime::CompiledGraph graph = compile(ops::lower(function_, types, probe), &history_);
    return plans_.add({types, probed_, false, std::move(graph)});
  }

  /// Gives `node` and changes no state.
  static ir::Graph prefix_of(ir::Graph graph, ir::NodeId node) {
    graph.outputs = {node};
    graph.next_states.clear();
    for (int i = 0; i < static_cast<int>(graph.states.size()); ++i) {
      graph.next_states.push_back(graph.add(ir::op::State{i}, {}, graph.states[i]));
    }
    return graph;
  }

  runtime::CompiledGraph compile(ir::Graph graph, std::unique_ptr<PlanHistory>* history) {
    CompileOptions options{
        .allow_tf32 = precision_ == Precision::TF32, .shapes_vary = !probed_.empty(), .history = history};
    for (const TensorSpec& input : inputs) options.shapes_vary |= input.dynamic;
    return runtime::compile_graph(std::move(graph), *constants_, runtime::pass_options_for(precision_),
                                  options);
  }

  Scalar run_probe(const runtime::CompiledGraph& graph, void* stream) {
    if (is_capturing(stream))
      fail_unsupported(
          "a shape depends on the data, which the host must wait for, so it cannot go into a graph");
    runtime::Queue::finish(device);
    std::array<std::byte, sizeof(int64_t)> value{};
    if (!probe_result_) probe_result_ = device.backend().allocate(value.size());
    graph.executable->run(bind(graph, {&probe_result_->address, 1}, stream));
    const DType dtype = graph.outputs.front().dtype;
    device.backend().download(value.data(), probe_result_->address, size_of(dtype));
    return Scalar::load(dtype, value.data());
  }

  Bindings bind(const runtime::CompiledGraph& graph, std::span<void* const> results, void* stream) {
    if (!arena_ || !arena_->holds(graph.arena_blocks)) {
      arena_.reset();  // so that the two never take memory together
      arena_ = std::make_shared<const runtime::Arena>(device.backend(), graph.arena_blocks);
    }
    return {staging_.inputs(), results, state_.addresses(graph.states), arena_->addresses(), stream};
  }

  ops::Function function_;
  std::shared_ptr<runtime::ConstantCache> constants_;
  Precision precision_;
  /// Before the plans, which may refer to it.
  std::unique_ptr<PlanHistory> history_;
  runtime::PlanCache plans_;
  std::shared_ptr<const Entry> last_;
  runtime::Staging staging_;
  runtime::State state_;
  std::shared_ptr<const runtime::Arena> arena_;
  std::vector<Scalar> probed_;
  std::shared_ptr<const Storage> probe_result_;
  /// The caller's graphs may run these at any time.
  std::vector<std::shared_ptr<runtime::StartedCall>> captured_;
};

Method runtime::make_method(std::string name, std::string context, formats::Routine routine,
                            std::shared_ptr<ConstantCache> constants, Precision precision,
                            std::shared_ptr<SharedState> shared) {
  precision = precision_on(constants->device(), routine, precision);
  // Before the caller makes inputs of a size that a damaged file gave.
  MemoryBill bill(usable_backend(constants->device()).capabilities());
  for (const ops::VariableId input : routine.function.inputs) {
    const ops::Variable& variable = routine.function.variables[input.index];
    if (!variable.dynamic) bill.add(variable.type.byte_count());
  }
  return Method(std::make_unique<Method::Impl>(std::move(name), std::move(context), std::move(routine),
                                               std::move(constants), precision, std::move(shared)));
}

std::shared_ptr<runtime::SharedState> runtime::shared_state_of(const Method::Impl& method,
                                                               const ConstantCache& constants) {
  if (&method.constants() != &constants) fail("it cannot share state with a method of another program");
  return method.state().shared();
}

Method::Method(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Method::Method(Method&&) noexcept = default;

Method& Method::operator=(Method&& other) noexcept {
  Method taken(std::move(other));
  impl_.swap(taken.impl_);
  return *this;
}

Method::~Method() {
  // In a forked child, freeing could wait for threads that are not there, or harm the parent.
  if (impl_ && (was_forked_in_a_call() || is_lost_to_fork(impl_->device))) std::ignore = impl_.release();
}

const std::string& Method::name() const { return impl_->name; }
Device Method::device() const { return impl_->device; }
const std::vector<TensorSpec>& Method::inputs() const { return impl_->inputs; }
const std::vector<TensorSpec>& Method::outputs() const { return impl_->outputs; }
void Method::reset_state() {
  const ForkBarrier barrier;
  usable_backend(impl_->device);
  reporting_exhaustion(impl_->context, [&] { impl_->state().reset(); });
}
MethodStats Method::stats() const { return impl_->stats(); }

std::vector<Tensor> Method::run(std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs;
  run(inputs, outputs);
  return outputs;
}

void Method::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, void* stream) {
  if (impl_->is_capturing(stream)) {
    start(inputs, outputs, stream);  // there is nothing to wait for yet
    return;
  }
  impl_->call(inputs, outputs, stream,
              [](const runtime::CompiledGraph& graph, const Bindings& bindings, auto states) {
                runtime::run_on_states(*graph.executable, bindings, states);
              });
}

Event Method::start(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, void* stream) {
  return impl_->start(inputs, outputs, stream);
}

std::vector<KernelProfile> Method::profile(std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs;
  return profile(inputs, outputs);
}

std::vector<KernelProfile> Method::profile(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) {
  std::vector<KernelProfile> kernels;
  impl_->call(inputs, outputs, nullptr,
              [&](const runtime::CompiledGraph& graph, const Bindings& bindings, auto states) {
                runtime::require_whole(states);
                const std::vector<double> times = graph.executable->profile(bindings);
                kernels = graph.kernels;
                for (std::size_t i = 0; i < kernels.size(); ++i) kernels[i].microseconds = times.at(i);
              });
  return kernels;
}

}  // namespace ingot
