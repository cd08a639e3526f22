#pragma once

#include <chrono>
#include <functional>

#include "gpu/fault.h"
#include "gpu/launch_list.h"
#include "gpu/source.h"
#include "gpu/target.h"

namespace ingot::gpu {

using Deadline = std::chrono::steady_clock::time_point;

/// What came of loading a Source. With neither a kernel nor a refusal, the deadline came first.
struct Loading {
  std::shared_ptr<const LoadedKernel> kernel;
  /// Why the compiler or the driver would not take it.
  std::string refusal;
};

/// A cleared Fault in memory that kernels can write and the host can read.
struct FaultRecord {
  std::shared_ptr<Fault> host;
  void* device_address = nullptr;
};

/// Launches in the form that a device replays as one submission. For one thread at a time.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Returns when the device has finished. Allocates nothing after the first time.
  virtual void run(const Addresses& addresses) = 0;
  /// As Executable::start.
  virtual std::unique_ptr<Fence> start(const Addresses& addresses) = 0;
};

/// Runs some pieces of a launch list one after another, and gives the microseconds of each.
using Stopwatch = std::function<std::vector<double>()>;

/// What a GPU adds to the contract of a device. It prints and compiles kernels and replays launches; which
/// kernels those are, it leaves to the plan compiler. Safe to call from any thread.
class GpuBackend : public Backend {
 public:
  const Capabilities& capabilities() const final { return target().capabilities; }
  std::shared_ptr<const CompiledPlan> compile(const schedule::Plan& plan, const PendingConstants& constants,
                                              const CompileOptions& options) final;

  virtual const Target& target() const = 0;
  /// Names the GPU, its driver, the compiler and the prelude, for the keys of caches.
  virtual std::string identity() const = 0;

  virtual std::string print(const Code& code, const Needs& needs) const = 0;
  /// Compiles on all cores, in about the given order, through the disk cache.
  virtual std::vector<Loading> load(std::span<const Source* const> sources, Deadline deadline) = 0;

  virtual FaultRecord allocate_fault() = 0;
  /// The launches must outlive it.
  virtual std::unique_ptr<Recording> record(LaunchSpan launches) = 0;
  /// The same for sizes that may never come again, where a device has a way that costs less to begin with. It
  /// may allocate in its first few runs.
  virtual std::unique_ptr<Recording> record_lazily(LaunchSpan launches) { return record(launches); }
  virtual bool has_stopwatch() const = 0;
  /// The pieces are no longer together than one submission. They and the addresses must outlive it.
  virtual Stopwatch stopwatch(std::vector<LaunchSpan> pieces, const Addresses& addresses) = 0;

  Source source_of(const Code& code, std::string title) const {
    return {code, std::move(title),
            [this](const Code& same, const Needs& needs) { return print(same, needs); }};
  }
};

}  // namespace ingot::gpu
