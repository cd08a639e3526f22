#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/event.h"
#include "ingot/tensor.h"

namespace ingot {

struct LoadOptions {
  /// Device::open("auto") if not given.
  std::optional<Device> device;
  Precision precision = Precision::Default;
  /// The .ptd files that hold the program's external weights.
  std::vector<std::string> data_files;
  /// Weights by their fully qualified names, used in place of what the files hold under those names. They are
  /// not copied, and must not change while the program lives.
  std::map<std::string, Tensor> weights;
  /// A call fails once its loops have run this often in all, so that no file can loop for ever.
  std::int64_t max_trips = 1'000'000;
  /// Chooses the sequence of random numbers, which each instance of a method draws from its start.
  std::optional<std::uint64_t> seed;
};

/// An input or output of a method. A number travels as a 0-dim tensor of int64, float64 or bool.
struct TensorSpec {
  DType dtype = DType::Float32;
  Shape shape;
  /// The extents are upper bounds.
  bool dynamic = false;
  bool is_number = false;
  /// The only value that a number input may have, if export built it into the program.
  std::optional<double> fixed_value;
  /// As the model has it, such as "x" or "hidden.0". Empty where the file does not say.
  std::string name;
};

/// Of the plan that ran last.
struct MethodStats {
  int kernels = 0;
  /// Fewer than `kernels` where some share a launch.
  int launches = 0;
  /// Weights, state, the arena and staging buffers.
  std::size_t device_bytes = 0;
  std::size_t arena_bytes = 0;
  /// The least that any arena could be.
  std::size_t peak_live_bytes = 0;
};

struct KernelProfile {
  std::string kind;
  /// Of its loops.
  Shape extents;
  /// The operators that were fused into it.
  std::vector<std::string> origins;
  /// The size of the buffers that it reads and writes.
  std::size_t bytes = 0;
  double microseconds = 0;
  /// Floating-point operations, with a multiply-add as two.
  double flops = 0;
};

/// A method and its state. It is compiled at the first call in each range of input shapes. One thread at a
/// time may use it, and it may outlive its Program.
class Method {
 public:
  Method(Method&&) noexcept;
  Method& operator=(Method&&) noexcept;
  ~Method();

  const std::string& name() const;
  Device device() const;
  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;

  /// Returns new tensors on the method's device. Inputs may be on any device and have any strides.
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// Writes into each tensor of `outputs` that has the right dtype and shape, on any device, and replaces the
  /// others by new ones. An output may be an input too. The call follows the earlier work of the CUDA
  /// `stream` and has finished when it returns. Repeated on row-major tensors of the same shapes, it
  /// allocates nothing, unless the method has loops or costly branches.
  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, void* stream = nullptr);
  /// Begins a call and does not wait for it. Calls that are started on one device run in that order, so the
  /// outputs of one can be the inputs of the next at once. Tensor::to and copy_from wait for what they must;
  /// before any other use of a tensor's memory, wait for the event. Those `outputs` that have the right dtype
  /// and shape must be row-major on the method's device and overlap no input; the others are replaced. With a
  /// CUDA `stream` the call is work on that stream, and goes into its graph if one is being captured.
  Event start(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, void* stream = nullptr);

  /// Gives each of its mutable buffers, shared or not, its first value again. After a call that was cancelled
  /// half way, a method that has any refuses to run until then.
  void reset_state();
  MethodStats stats() const;
  /// Makes one call, timing each kernel.
  std::vector<KernelProfile> profile(std::span<const Tensor> inputs);
  /// The same, with `outputs` as in `run`.
  std::vector<KernelProfile> profile(std::span<const Tensor> inputs, std::vector<Tensor>& outputs);

  /// For Ingot's own use.
  class Impl;
  explicit Method(std::unique_ptr<Impl> impl);
  friend const Impl& implementation_of(const Method& method) { return *method.impl_; }

 private:
  friend class Program;
  std::unique_ptr<Impl> impl_;
};

/// An ExecuTorch program, plain or bundled. Copies share it, and it is safe to use from any thread.
class Program {
 public:
  /// Maps the file, which must not be overwritten in place while the program or any of its methods lives.
  static Program load(const std::string& path, const LoadOptions& options = {});
  /// Refers to `bytes` without copying them. `owner` keeps them valid; it may be empty if the caller does.
  static Program load(std::span<const std::byte> bytes, std::shared_ptr<const void> owner,
                      const LoadOptions& options = {});

  Device device() const;
  std::vector<std::string> method_names() const;
  /// A new instance with a fresh state. All instances, of all methods, share the weights on the device,
  /// and those of one method their compiled plans. An
  /// empty name means "forward" or, if there is none, the first method.
  Method method(std::string_view name = {}) const;
  /// A new instance that has the buffers which the file marks as shared, such as a key-value cache, in common
  /// with `peer` and with its other peers. Their calls take turns. `peer` must come from this program.
  Method method_sharing_state(std::string_view name, const Method& peer) const;
  /// Compiles and fully tunes every method for every range of its shapes, so that no later call does. The
  /// kernels also go into the cache folder (see set_cache_dir), for later processes on the same kind of GPU
  /// and driver. Returns the number of plans.
  int prepare() const;

  /// For Ingot's own use.
  struct Impl;
  friend const Impl& implementation_of(const Program& program) { return *program.impl_; }

 private:
  explicit Program(std::shared_ptr<const Impl> impl);
  std::shared_ptr<const Impl> impl_;
};

}  // namespace ingot
