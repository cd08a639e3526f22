#include "devices/cuda/executable.h"

#include <algorithm>

#include "devices/cuda/tuning.h"

namespace ingot::cuda {
namespace {

/// Takes each launch's first variant, with the sizes that have been seen to change as arguments.
std::vector<GraphStep> general_steps(Gpu& gpu, const codegen::Context& context,
                                     const std::vector<Launch>& launches, codegen::Specializer& specializer) {
  std::vector<KernelText> texts(launches.size());
  std::vector<const KernelText*> written;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    if (launches[i].model != i) continue;
    texts[i] = write_launch(context, launches[i], launches[i].variants[0], &specializer, static_cast<int>(i));
    written.push_back(&texts[i]);
  }
  const std::vector<LoadedKernel> kernels = gpu.kernels.load(written);
  std::vector<GraphStep> steps;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const KernelText& text = texts[launches[i].model];
    const auto place = std::lower_bound(written.begin(), written.end(), &text) - written.begin();
    steps.push_back(GraphStep::of(text, kernels[place], buffers_for(context.plan, launches, i, text)));
  }
  return steps;
}

class GraphExecutable : public Executable {
 public:
  GraphExecutable(Gpu& gpu, const schedule::Plan& plan, std::vector<std::shared_ptr<const Storage>> constants,
                  const CompileOptions& options)
      : gpu_(gpu),
        constants_(std::move(constants)),
        errors_(gpu.memory.allocate_error_record()),
        fixed_{constants_, errors_.get()} {
    const ContextScope scope(gpu.context);
    codegen::Specializer* const specializer = codegen::Specializer::of(options);
    const codegen::Context context =
        codegen::Specializer::context_for(specializer, plan, gpu.target.capabilities);
    const std::vector<Launch> launches = group_launches(context, gpu.target, options.allow_tf32);
    steps_ = specializer != nullptr ? general_steps(gpu, context, launches, *specializer)
                                    : tuned_steps(gpu, context, launches, fixed_);
    *errors_ = {};  // tuning runs on zeros, which need not be valid indices
    for (const TensorType& state : plan.states) state_bytes_.push_back(state.byte_count());
    launch_of_kernel_.resize(plan.kernels.size());
    for (std::size_t launch = 0; launch < launches.size(); ++launch) {
      for (const schedule::Kernel* kernel : launches[launch].kernels)
        launch_of_kernel_[kernel - plan.kernels.data()] = launch;
    }
  }

  void run(const Bindings& bindings) override {
    const ContextScope scope(gpu_.context);
    if (graph_) {
      graph_->rebind(bindings);
    } else {
      graph_.emplace(steps_, fixed_, bindings, gpu_.target.overlaps_launches);
    }
    Stream stream = bindings.stream != nullptr ? static_cast<Stream>(bindings.stream) : thread_stream();
    graph_->launch(stream);
    check(driver().synchronize(stream), "run a program");
    errors_->check();
  }

  int launch_count() const override { return static_cast<int>(steps_.size()); }

  /// Launches overlap, so the time of one is what it adds to the time of those before it. That takes many
  /// runs, which work on copies of the states.
  std::vector<double> profile(const Bindings& bindings) override;

 private:
  Gpu& gpu_;
  std::vector<std::shared_ptr<const Storage>> constants_;
  std::shared_ptr<codegen::IndexError> errors_;
  FixedAddresses fixed_;
  std::vector<GraphStep> steps_;
  std::vector<std::size_t> launch_of_kernel_;
  std::vector<std::size_t> state_bytes_;
  std::optional<LaunchGraph> graph_;
};

std::vector<double> GraphExecutable::profile(const Bindings& bindings) {
  constexpr int kRuns = 7;
  const ContextScope scope(gpu_.context);
  std::vector<std::shared_ptr<void>> copies;
  std::vector<void*> states;
  for (std::size_t slot = 0; slot < state_bytes_.size(); ++slot) {
    states.push_back(copies.emplace_back(gpu_.memory.allocate(state_bytes_[slot])).get());
    gpu_.memory.copy(states.back(), bindings.states[slot], state_bytes_[slot]);
  }
  const Bindings trial{bindings.inputs, bindings.outputs, states, bindings.arena};
  const Stopwatch stopwatch;
  const LaunchGraph whole(steps_, fixed_, trial, gpu_.target.overlaps_launches);
  std::vector<double> elapsed{0};
  for (std::size_t count = 1; count <= steps_.size(); ++count) {
    const LaunchGraph prefix({steps_.data(), count}, fixed_, trial, gpu_.target.overlaps_launches);
    std::array<double, kRuns> samples{};
    for (double& sample : samples) {
      sample = stopwatch.microseconds(prefix, whole);
    }
    std::sort(samples.begin(), samples.end());
    elapsed.push_back(samples[kRuns / 2]);
  }
  *errors_ = {};
  run(bindings);

  std::vector<double> times;
  for (const std::size_t launch : launch_of_kernel_) {
    const auto sharing = std::count(launch_of_kernel_.begin(), launch_of_kernel_.end(), launch);
    times.push_back(std::max(0.0, elapsed[launch + 1] - elapsed[launch]) / static_cast<double>(sharing));
  }
  return times;
}

}  // namespace

std::unique_ptr<Executable> compile_plan(Gpu& gpu, const schedule::Plan& plan,
                                         std::vector<std::shared_ptr<const Storage>> constants,
                                         const CompileOptions& options) {
  return std::make_unique<GraphExecutable>(gpu, plan, std::move(constants), options);
}

}  // namespace ingot::cuda
