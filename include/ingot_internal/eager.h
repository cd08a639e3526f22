#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "ingot_internal/function.h"

// For a framework that runs operator after operator on memory of its own, without waiting for each. All is
// safe to use from any thread.
namespace ingot::runtime {

/// The framework's memory on one device. Kernels run in order there, so a block that is dropped can be handed
/// out again while kernels that use it are still queued. It is never destroyed.
class EagerMemory {
 public:
  static EagerMemory& on(Device device);

  /// Uninitialised. A forked child may drop it.
  virtual std::shared_ptr<const Storage> allocate(std::size_t size) = 0;
  /// The same for memory that is there already.
  virtual std::shared_ptr<const Storage> adopt(std::shared_ptr<const Storage> storage) = 0;
  /// Waits for all kernels. Nothing else may touch their memory before.
  virtual void finish() = 0;
  /// Gives the blocks that were dropped back to the driver.
  virtual void empty_cache() = 0;

 protected:
  ~EagerMemory() = default;
};

/// A function at one set of shapes.
class EagerKernel {
 public:
  virtual ~EagerKernel() = default;
  virtual const std::vector<TensorType>& outputs() const = 0;
  /// Takes an address for each input and output, and waits only if the kernel can fail on its data.
  virtual void run(void* const* inputs, void* const* outputs) = 0;
};

/// A function without state or control flow. Where its shapes are dynamic, its kernels share what is
/// compiled.
class EagerFunction {
 public:
  struct Places {
    /// For each input. Those on the host are single elements, unless the device is the CPU.
    std::vector<bool> on_host;
    /// The outputs after these may lie anywhere, over the inputs too.
    std::size_t new_outputs = 0;
  };

  static std::shared_ptr<EagerFunction> load(ops::Function function, Device device);
  virtual ~EagerFunction() = default;
  virtual std::shared_ptr<EagerKernel> at(std::span<const TensorType> inputs, Places places) = 0;
};

}  // namespace ingot::runtime
