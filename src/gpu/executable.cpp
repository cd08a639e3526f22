// A launch plan as a CompiledPlan, and its launch lists as Executables.
#include <algorithm>

#include "core/cancellation.h"
#include "core/disk_cache.h"
#include "core/fail.h"
#include "gpu/launch_times.h"
#include "gpu/plan_compiler.h"

namespace ingot::gpu {
namespace {

/// Of a whole call.
class CallFence final : public Fence {
 public:
  CallFence(std::vector<std::unique_ptr<Fence>> submissions, FaultRecord fault)
      : submissions_(std::move(submissions)), fault_(std::move(fault)) {}

  bool is_reached() override { return submissions_.back()->is_reached(); }
  void wait() override {
    for (const std::unique_ptr<Fence>& submission : submissions_) submission->wait();
    fault_.host->check();
  }

 private:
  std::vector<std::unique_ptr<Fence>> submissions_;
  FaultRecord fault_;
};

struct GpuPlan final : CompiledPlan {
  GpuPlan(GpuBackend& backend, const schedule::Plan& plan, const PendingConstants& given_constants,
          const CompileOptions& options)
      : backend(backend),
        launches(compile_launches(backend, plan, given_constants, options)),
        constants(given_constants()),
        states(plan.states) {}

  std::unique_ptr<Executable> instantiate(SizeValues sizes,
                                          const schedule::MemoryLayout& memory) const override;

  GpuBackend& backend;
  LaunchPlan launches;
  Constants constants;
  std::vector<TensorType> states;
};

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(std::shared_ptr<const GpuPlan> plan, SizeValues sizes, const schedule::MemoryLayout& memory)
      : plan_(std::move(plan)),
        backend_(plan_->backend),
        launches_(plan_->launches.at(sizes, memory, backend_.target())),
        fault_(backend_.allocate_fault()) {
    for (const LaunchSpan submission : submissions_of(launches_))
      recordings_.push_back(sizes.empty() ? backend_.record(submission) : backend_.record_lazily(submission));
  }

  void run(const Bindings& bindings) override {
    *fault_.host = {};
    for (const std::unique_ptr<Recording>& recording : recordings_) {
      if (recording != recordings_.front()) stop_if_cancelled();
      recording->run({bindings, fault_.device_address});
    }
    fault_.host->check();
  }

  bool is_one_submission() const override { return recordings_.size() == 1; }

  std::unique_ptr<Fence> start(const Bindings& bindings) override {
    // Its own, so that a fault reaches the call that met it.
    FaultRecord fault = backend_.allocate_fault();
    std::vector<std::unique_ptr<Fence>> fences;
    fences.reserve(recordings_.size());
    for (const std::unique_ptr<Recording>& recording : recordings_)
      fences.push_back(recording->start({bindings, fault.device_address}));
    return std::make_unique<CallFence>(std::move(fences), std::move(fault));
  }

  bool can_fail() const override {
    return std::ranges::any_of(launches_, [](const Launch& launch) {
      return std::ranges::count(launch.arguments, Argument::Base::Fault, &Argument::base) > 0;
    });
  }

  int launch_count() const override { return static_cast<int>(launches_.size()); }

  std::vector<double> profile(const Bindings& bindings) override {
    if (!backend_.has_stopwatch()) fail_unsupported("{} cannot time its kernels", backend_.name());
    const std::vector<double> of_launches = time_on_copied_states(bindings);
    run(bindings);
    std::vector<double> sharing(of_launches.size());
    for (const std::size_t launch : plan_->launches.launch_of_kernel) ++sharing[launch];
    std::vector<double> times;
    for (const std::size_t launch : plan_->launches.launch_of_kernel)
      times.push_back(of_launches[launch] / sharing[launch]);
    return times;
  }

 private:
  /// Timing takes many runs, which must not count as calls.
  std::vector<double> time_on_copied_states(Bindings bindings) {
    std::vector<std::shared_ptr<const Storage>> copies;
    std::vector<void*> states;
    for (std::size_t slot = 0; slot < plan_->states.size(); ++slot) {
      const std::size_t bytes = plan_->states[slot].byte_count();
      states.push_back(copies.emplace_back(backend_.allocate(bytes))->address);
      backend_.copy(states.back(), bindings.states[slot], bytes);
    }
    bindings.states = states;
    return time_launches(backend_, launches_, {bindings, fault_.device_address});
  }

  std::shared_ptr<const GpuPlan> plan_;
  GpuBackend& backend_;
  std::vector<Launch> launches_;
  FaultRecord fault_;
  std::vector<std::unique_ptr<Recording>> recordings_;
};

std::unique_ptr<Executable> GpuPlan::instantiate(SizeValues sizes,
                                                 const schedule::MemoryLayout& memory) const {
  return std::make_unique<GpuExecutable>(std::static_pointer_cast<const GpuPlan>(shared_from_this()), sizes,
                                         memory);
}

}  // namespace

std::shared_ptr<const CompiledPlan> GpuBackend::compile(const schedule::Plan& plan,
                                                        const PendingConstants& constants,
                                                        const CompileOptions& options) {
  (options.prepares ? disk_cache::mark_prepared : disk_cache::notice_if_prepared_for_another)(identity(),
                                                                                              description());
  return std::make_shared<const GpuPlan>(*this, plan, constants, options);
}

}  // namespace ingot::gpu
