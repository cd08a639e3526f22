#include "runtime/method.h"

#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "core/device_use.h"
#include "core/fail.h"
#include "core/fork.h"
#include "core/memory_limit.h"
#include "ingot_internal/hosting.h"
#include "runtime/queue.h"
#include "runtime/region_runner.h"
#include "runtime/signature.h"

namespace ingot {

class Method::Impl {
 public:
  Impl(std::string name, std::string context, std::shared_ptr<runtime::Planner> planner,
       runtime::InstanceOptions options)
      : name(std::move(name)),
        context(std::move(context)),
        device(planner->device()),
        inputs(runtime::input_specs(planner->routine())),
        outputs(runtime::output_specs(planner->routine())),
        planner_(std::move(planner)),
        max_trips_(options.max_trips),
        workspace_{{planner_->routine().function, device, std::move(options.shared), options.seed}},
        whole_(planner_, workspace_) {}

  void call(std::span<const Tensor> arguments, std::vector<Tensor>& results, void* stream,
            const runtime::Launcher& launch) {
    in_turn(arguments, [&] {
      runtime::Queue::finish(device);
      with_last_piece(arguments, stream, launch, [&](runtime::Runner& runner, std::span<const Tensor> given) {
        runner.call(given, results, stream, launch);
      });
    });
  }

  Event start(std::span<const Tensor> arguments, std::vector<Tensor>& results, void* stream) {
    std::shared_ptr<runtime::StartedCall> call;
    const auto start_last = [&](runtime::Runner& runner, std::span<const Tensor> given) {
      runtime::BoundCall bound = runner.bind(given, results, stream);
      runtime::Queue& queue = runtime::Queue::of(device);
      call = runtime::is_capturing(device, stream)
                 ? captured_.emplace_back(queue.capture(std::move(bound), context))
                 : queue.start(std::move(bound), context);
    };
    in_turn(arguments, [&] { with_last_piece(arguments, stream, runtime::launch_plainly, start_last); });
    return Event(call);
  }

  bool is_capturing(void* stream) const {
    return stream != nullptr && in_context(context, [&] { return runtime::is_capturing(device, stream); });
  }

  const CallingConvention& calling() const { return planner_->routine().calling; }
  const runtime::State& state() const { return workspace_.state; }
  const runtime::ConstantCache& constants() const { return planner_->constants(); }

  MethodStats stats() const {
    MethodStats total;
    std::set<const Storage*> constants;
    const auto add = [&](const runtime::Runner& runner) {
      const runtime::SizedGraph* const last = runner.last();
      if (last == nullptr) return;
      total.kernels += static_cast<int>(last->graph->plan.kernels.size());
      total.launches += last->executable->launch_count();
      total.arena_bytes = std::max(total.arena_bytes, last->memory.arena_bytes);
      total.peak_live_bytes = std::max(total.peak_live_bytes, last->memory.peak_live_bytes);
      total.device_bytes += runner.staging_bytes();
      for (const auto& constant : last->graph->constants)
        total.device_bytes += constants.insert(constant.get()).second ? constant->size : 0;
    };
    if (regions_) {
      std::for_each(regions_->runners().begin(), regions_->runners().end(), add);
    } else {
      add(whole_);
    }
    if (workspace_.arena)
      total.device_bytes += workspace_.state.device_bytes() + workspace_.arena->byte_count();
    return total;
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
    const auto turn = workspace_.state.take_turn();
    try {
      usable_backend(device);
      for (const Tensor& argument : arguments) {
        if (argument.defined()) usable_backend(argument.device());
      }
      runtime::check_inputs(inputs, planner_->routine().function.sizes, arguments);
      work();
    } catch (const Error& error) {
      rethrow_in(context, error);
    } catch (const std::bad_alloc&) {
      fail_exhausted(context);
    }
  }

  /// Gives `finish` the runner and the arguments of the piece that makes the outputs. For most methods that
  /// is the whole.
  template <class Finish>
  void with_last_piece(std::span<const Tensor> arguments, void* stream, const runtime::Launcher& launch,
                       const Finish& finish) {
    try {
      if (!regions_) return finish(whole_, arguments);
    } catch (const ops::NeedsRegions&) {
      regions_.emplace(*planner_, workspace_, max_trips_);
    }
    if (!runtime::is_capturing(device, stream)) runtime::Queue::finish(device);
    finish(regions_->runners().back(), regions_->run_up_to_last(arguments, stream, launch));
  }

  std::shared_ptr<runtime::Planner> planner_;
  int64_t max_trips_;
  runtime::Workspace workspace_;
  runtime::Runner whole_;
  std::optional<runtime::RegionRunner> regions_;
  /// The caller's graphs may run these at any time.
  std::vector<std::shared_ptr<runtime::StartedCall>> captured_;
};

Method runtime::make_method(std::string name, std::string context, std::shared_ptr<Planner> planner,
                            InstanceOptions options) {
  const ops::Function& function = planner->routine().function;
  // Before the caller makes inputs of a size that a damaged file gave.
  MemoryBill bill(usable_backend(planner->device()).capabilities());
  for (const ops::VariableId input : function.inputs) {
    const ops::Variable& variable = function.variables[input.index];
    if (!variable.dynamic) bill.add(variable.type.byte_count());
  }
  return Method(std::make_unique<Method::Impl>(std::move(name), std::move(context), std::move(planner),
                                               std::move(options)));
}

std::shared_ptr<runtime::SharedState> runtime::shared_state_of(const Method::Impl& method,
                                                               const ConstantCache& constants) {
  if (&method.constants() != &constants) fail("it cannot share state with a method of another program");
  return method.state().shared();
}

const CallingConvention& runtime::calling_convention(const Method& method) {
  return implementation_of(method).calling();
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
  impl_->call(inputs, outputs, stream, runtime::launch_plainly);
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
  // A loop's body is timed at its first trip, and counted at each.
  struct Timed {
    std::shared_ptr<const runtime::CompiledGraph> kept;
    std::size_t first;
    std::vector<KernelProfile> once;
  };
  std::map<const runtime::CompiledGraph*, Timed> timed;
  impl_->call(
      inputs, outputs, nullptr, [&](const runtime::SizedGraph& graph, const Bindings& bindings, auto states) {
        const auto [entry, is_new] = timed.try_emplace(graph.graph.get(), Timed{graph.graph, kernels.size()});
        std::vector<KernelProfile>& once = entry->second.once;
        if (is_new) {
          runtime::require_whole(states);
          const std::vector<double> times = graph.executable->profile(bindings);
          once = graph.kernels();
          for (std::size_t i = 0; i < once.size(); ++i) once[i].microseconds = times.at(i);
          kernels.insert(kernels.end(), once.begin(), once.end());
          return;
        }
        runtime::launch_plainly(graph, bindings, states);
        for (std::size_t i = 0; i < once.size(); ++i) {
          KernelProfile& total = kernels[entry->second.first + i];
          total.microseconds += once[i].microseconds;
          total.bytes += once[i].bytes;
          total.flops += once[i].flops;
        }
      });
  return kernels;
}

}  // namespace ingot
