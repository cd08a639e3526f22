// A launch list as an Executable.
#include <algorithm>

#include "core/cancellation.h"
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

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(GpuBackend& backend, const schedule::Plan& plan,
                std::vector<std::shared_ptr<const Storage>> constants, const CompileOptions& options)
      : backend_(backend),
        constants_(std::move(constants)),
        list_(compile_launches(backend, plan, constants_, options)),
        fault_(backend.allocate_fault()) {
    for (const LaunchSpan submission : submissions_of(list_.launches))
      recordings_.push_back(backend.record(submission));
    for (const TensorType& state : plan.states) state_bytes_.push_back(state.byte_count());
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

  int launch_count() const override { return static_cast<int>(list_.launches.size()); }

  std::vector<double> profile(const Bindings& bindings) override {
    if (!backend_.has_stopwatch()) fail_unsupported("{} cannot time its kernels", backend_.name());
    const std::vector<double> of_launches = time_on_copied_states(bindings);
    run(bindings);
    std::vector<double> sharing(of_launches.size());
    for (const std::size_t launch : list_.launch_of_kernel) ++sharing[launch];
    std::vector<double> times;
    for (const std::size_t launch : list_.launch_of_kernel)
      times.push_back(of_launches[launch] / sharing[launch]);
    return times;
  }

 private:
  /// Timing takes many runs, which must not count as calls.
  std::vector<double> time_on_copied_states(Bindings bindings) {
    std::vector<std::shared_ptr<const Storage>> copies;
    std::vector<void*> states;
    for (std::size_t slot = 0; slot < state_bytes_.size(); ++slot) {
      states.push_back(copies.emplace_back(backend_.allocate(state_bytes_[slot]))->address);
      backend_.copy(states.back(), bindings.states[slot], state_bytes_[slot]);
    }
    bindings.states = states;
    return time_launches(backend_, list_.launches, {bindings, fault_.device_address});
  }

  GpuBackend& backend_;
  std::vector<std::shared_ptr<const Storage>> constants_;
  LaunchList list_;
  FaultRecord fault_;
  std::vector<std::unique_ptr<Recording>> recordings_;
  std::vector<std::size_t> state_bytes_;
};

}  // namespace

std::unique_ptr<Executable> GpuBackend::compile(const schedule::Plan& plan,
                                                std::vector<std::shared_ptr<const Storage>> constants,
                                                const CompileOptions& options) {
  return std::make_unique<GpuExecutable>(*this, plan, std::move(constants), options);
}

}  // namespace ingot::gpu
