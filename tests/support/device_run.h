#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/backend.h"
#include "core/sizes/trace.h"
#include "schedule/plan.h"
#include "support/sample.h"

namespace ingot::testing {

/// The first device of a kind, or nothing and the reason.
std::optional<Device> find_device(const std::string& kind, std::string& reason);

/// The graph as the passes and the scheduler leave it for such a device.
schedule::Plan plan_for(const ir::Graph& graph, const Capabilities& device);

/// For a plan that has none.
inline const Constants& no_constants() {
  static const Constants none;
  return none;
}

/// `trace` is where the plan's sizes come from, if they vary.
std::shared_ptr<const CompiledPlan> compile_for(const schedule::Plan& plan, Device device,
                                                const SizeTrace* trace = nullptr,
                                                CompileOptions options = {});

/// A plan compiled for a device, with memory for one call and guard bytes around each part of it.
class DeviceRun {
 public:
  DeviceRun(const schedule::Plan& plan, Device device)
      : DeviceRun(plan, *compile_for(plan, device), device, {}) {}
  DeviceRun(const schedule::Plan& plan, const CompiledPlan& compiled, Device device, SizeValues sizes);

  void load(const Sample& sample);
  void run() { executable_->run({addresses_[0], addresses_[1], addresses_[2], addresses_[3]}); }
  std::vector<ir::Array> outputs() const { return read(1); }
  std::vector<ir::Array> states() const { return read(2); }
  std::vector<ir::Array> inputs() const { return read(0); }
  bool guards_are_whole() const;

 private:
  std::vector<ir::Array> read(int group) const;

  Backend& backend_;
  std::unique_ptr<Executable> executable_;
  /// Inputs, outputs, states and the arena.
  std::array<std::vector<TensorType>, 4> types_;
  std::array<std::vector<void*>, 4> addresses_;
  std::vector<std::shared_ptr<const Storage>> storages_;
};

/// Whether the device has all the dtypes that the graph uses.
bool can_run(const ir::Graph& graph, const Capabilities& device);

/// Runs the sample on the device, twice, and in the interpreter. Returns what went wrong, with the graph and
/// the plan; empty if nothing did.
std::string disagreement(const Sample& sample, Device device, const SizeTrace* trace = nullptr);
/// The same on a run that has been set up, without the graph and the plan.
std::string disagreement(const Sample& sample, DeviceRun& run);

}  // namespace ingot::testing
