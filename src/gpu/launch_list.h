#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "core/backend.h"
#include "gpu/code/code.h"

// What the plan compiler hands to a device: plain data that says what to launch, in which order, on what.
namespace ingot::gpu {

/// A compiled kernel. Each device derives its own.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;
};

/// All that can be another in the next call.
struct Addresses {
  Bindings bindings;
  /// Of a Fault, as kernels see it.
  void* fault = nullptr;
};

/// The value of a kernel's Parameter: an address from the call plus `offset`, or the offset alone.
struct Argument {
  enum class Base : std::uint8_t { None, Input, Output, State, Arena, Fault };
  Base base = Base::None;
  int slot = 0;
  std::uint64_t offset = 0;

  std::uint64_t resolve(const Addresses& addresses) const;
};

struct Launch {
  std::shared_ptr<const LoadedKernel> kernel;
  std::array<std::uint32_t, 2> grid;
  std::vector<Argument> arguments;
  /// Launches of one stage are independent of each other.
  int stage;
  /// A generous estimate.
  double seconds;
  std::vector<BufferView<std::int64_t>> views;
};

using LaunchSpan = std::span<const Launch>;

/// Cuts launches into runs of about a tenth of a second at most, and gives at least one. Drivers reset a GPU
/// that spends two seconds on one submission, and a call can be cancelled only between two.
std::vector<LaunchSpan> submissions_of(LaunchSpan launches);

/// Tells whether any of a call's addresses differs from the previous call's.
class AddressWatch {
 public:
  /// True the first time. Allocates only then.
  bool has_changed(const Addresses& addresses);

 private:
  std::vector<void*> last_;
};

}  // namespace ingot::gpu
