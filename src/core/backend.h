#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/capabilities.h"
#include "ingot/tensor.h"

namespace ingot {

class SizeTrace;

namespace schedule {
struct MemoryLayout;
struct Plan;
}  // namespace schedule

/// Every address that a plan is given is a multiple of this.
inline constexpr std::size_t kBindingAlignment = 16;

/// The device addresses that one call works on, in the plan's order. All tensors are row-major.
struct Bindings {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  std::span<void* const> states;
  /// One for each of MemoryLayout::blocks, aligned as `allocate` does.
  std::span<void* const> arena;
  /// The caller's CUstream or MTLCommandQueue, whose earlier work the call must follow.
  void* stream = nullptr;
  /// The fence of a started call may stand for later calls too, where that is cheaper.
  bool shares_fence = false;
};

/// The end of work that a device has been given. For one thread at a time.
class Fence {
 public:
  virtual ~Fence() = default;
  virtual bool is_reached() = 0;
  /// Throws what went wrong in that work.
  virtual void wait() = 0;
};

/// A compiled plan at one set of sizes. One thread at a time may use it.
class Executable {
 public:
  virtual ~Executable() = default;
  /// Returns when the outputs are written. Allocates nothing after the first call. An index out of range
  /// touches no memory and is reported as BadInput. It can be cancelled; see core/cancellation.h.
  virtual void run(const Bindings& bindings) = 0;
  /// Whether a call is short enough to hand to a device that works without the host.
  virtual bool is_one_submission() const { return false; }
  /// Hands the whole call to such a device, to follow all that were started on it before. The device's Queue
  /// calls this, for one call at a time, and keeps the executable and the tensors alive.
  virtual std::unique_ptr<Fence> start(const Bindings& /*bindings*/) { return nullptr; }
  /// Whether a call can end in an error that depends on its data.
  virtual bool can_fail() const { return true; }
  virtual int launch_count() const = 0;
  /// Runs the plan like `run`, and returns the microseconds each of Plan::kernels took. Kernels that share a
  /// launch share its time equally.
  virtual std::vector<double> profile(const Bindings& bindings) = 0;
};

/// A plan compiled for a device. Safe to use from any thread.
class CompiledPlan : public std::enable_shared_from_this<CompiledPlan> {
 public:
  virtual ~CompiledPlan() = default;
  /// For sizes that meet the plan's guards, with `memory` from Plan::memory_at. No device compiler runs. The
  /// result keeps this alive.
  virtual std::unique_ptr<Executable> instantiate(std::span<const std::int64_t> sizes,
                                                  const schedule::MemoryLayout& memory) const = 0;
};

struct CompileOptions {
  /// Float32 matrix products may round their operands to TF32.
  bool allow_tf32 = false;
  /// Products with 4-bit weights may round their other operand to 8 bits, in groups of 32.
  bool rounds_activations = false;
  /// Where the plan's sizes come from, unless all are constant. It must outlive the compiled plan.
  const SizeTrace* trace = nullptr;
  /// Every variant is timed, however long that takes, and all that is compiled reaches the cache folder.
  bool prepares = false;
  /// Takes this variant of every kernel, counted round those that it has, as INGOT_VARIANT does.
  std::optional<unsigned> variant;
};

/// The bytes of each of Plan::constants on a device.
using Constants = std::vector<std::shared_ptr<const Storage>>;
/// Waits until they have arrived there. A device asks as late as it can, and compiles meanwhile.
using PendingConstants = std::function<const Constants&()>;

/// The whole contract of a device. Safe to call from any thread; each call has finished when it returns.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const std::string& name() const = 0;
  virtual const std::string& description() const = 0;
  virtual const Capabilities& capabilities() const = 0;
  /// False for the CPU, and to be overridden by a GPU that software emulates: "auto" passes those over.
  virtual bool is_hardware_gpu() const { return capabilities().is_gpu; }

  /// Uninitialised and aligned to at least 64 bytes. `size` may be 0.
  virtual std::shared_ptr<const Storage> allocate(std::size_t size) = 0;
  /// The same, for a few bytes that the host exchanges with calls: `upload` and `download`, which are all
  /// that the host may do with them, never wait behind calls that are queued.
  virtual std::shared_ptr<const Storage> allocate_mailbox(std::size_t size) { return allocate(size); }
  /// Bytes of a mapped file as storage that kernels only read, if the device can use them where they lie.
  virtual std::shared_ptr<const Storage> view_mapped(std::span<const std::byte> /*bytes*/,
                                                     const std::shared_ptr<const void>& /*mapping*/) {
    return nullptr;
  }
  virtual void upload(void* destination, const void* host_source, std::size_t size) = 0;
  virtual void download(void* host_destination, const void* source, std::size_t size) = 0;
  virtual void copy(void* destination, const void* source, std::size_t size) = 0;
  virtual void fill_zero(void* destination, std::size_t size) = 0;
  virtual bool has_streams() const { return false; }
  /// Waits for the work queued on a caller's stream.
  virtual void finish_stream(void* /*stream*/) {}
  /// Whether what is started on a caller's stream goes into a graph, to run later.
  virtual bool is_capturing(void* /*stream*/) { return false; }
  virtual MemoryUse memory_use() const = 0;
  virtual void empty_cache() = 0;

  /// The result keeps what it needs of the plan and the constants.
  virtual std::shared_ptr<const CompiledPlan> compile(const schedule::Plan& plan,
                                                      const PendingConstants& constants,
                                                      const CompileOptions& options) = 0;
};

}  // namespace ingot
