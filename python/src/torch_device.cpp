// The native half of ingot.torch: PyTorch's allocator for the device, and functions run on bare addresses.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "bindings.h"
#include "gil.h"
#include "ingot_internal/hosting.h"
#include "ingot_internal/process.h"

namespace ingot::python {
namespace {

using Address = std::uintptr_t;

void* pointer_at(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

Tensor bytes_at(Address address, int64_t size, Device device) {
  return Tensor::wrap(pointer_at(address), DType::UInt8, {size}, device);
}

/// Opens at its first use, so that importing the package starts no driver.
class BackingDevice {
 public:
  Device get() {
    const ForkBarrier barrier;
    const std::lock_guard lock(mutex_);
    if (!device_) {
      const std::string name = os::environment("INGOT_TORCH_DEVICE");
      device_ = Device::open(name.empty() ? "auto" : name);
    }
    return *device_;
  }

 private:
  std::mutex mutex_;
  std::optional<Device> device_;
};

Device backing_device() {
  static BackingDevice device;
  return device.get();
}

/// Has the binary interface of c10::Allocator, so that one build serves every PyTorch release that keeps it.
/// ingot/torch/_abi.py compares the two before this is used.
class TorchAllocator {
 public:
  using Deleter = void (*)(void*);
  static constexpr std::int8_t kPrivateUse1 = 20;

  struct DataPointer {
    void* data;
    std::unique_ptr<void, Deleter> context;
    std::int8_t device_type = kPrivateUse1;
    std::int8_t device_index = 0;
  };

  virtual ~TorchAllocator() = default;

  virtual DataPointer allocate(std::size_t size) {
    Block block = std::exchange(adopted, nullptr);
    if (!block || block->size != size) block = runtime::allocate_storage(backing_device(), size);
    void* address = size > 0 ? block->address : nullptr;
    const std::size_t now = allocated_bytes += block->size;
    for (std::size_t peak = peak_bytes; peak < now && !peak_bytes.compare_exchange_weak(peak, now);) {
    }
    return {address, {new Block(std::move(block)), release}};
  }

  virtual bool is_simple_data_ptr(const DataPointer& /*pointer*/) const { return false; }
  virtual Deleter raw_deleter() const { return nullptr; }
  virtual void copy_data(void* target, const void* source, std::size_t size) const {
    const auto bytes = [&](const void* address) {
      return bytes_at(reinterpret_cast<Address>(address), static_cast<int64_t>(size), backing_device());
    };
    bytes(target).copy_from(bytes(source));
  }

  using Block = std::shared_ptr<const Storage>;
  /// Answers this thread's next allocation, which is how memory that Ingot has filled reaches PyTorch.
  static inline thread_local Block adopted;
  static inline std::atomic<std::size_t> allocated_bytes = 0;
  static inline std::atomic<std::size_t> peak_bytes = 0;

 private:
  static void release(void* context) {
    const std::unique_ptr<Block> block(static_cast<Block*>(context));
    allocated_bytes -= (*block)->size;
  }
};

void install_allocator(Address set_allocator) {
  using SetAllocator = void (*)(std::int8_t device_type, TorchAllocator * allocator, std::uint8_t priority);
  static auto* const allocator = new TorchAllocator;  // tensors may outlive static objects
  reinterpret_cast<SetAllocator>(pointer_at(set_allocator))(TorchAllocator::kPrivateUse1, allocator, 0);
}

/// A function compiled for fixed shapes.
class TorchKernel {
 public:
  TorchKernel(const ops::Function& function, const std::string& device, std::vector<bool> on_host,
              std::size_t new_outputs)
      : method_(runtime::load_function("ingot", function, Device::open(device), Precision::Default)),
        on_host_(std::move(on_host)),
        new_outputs_(new_outputs) {}

  void run(const std::vector<Address>& input_addresses, const std::vector<Address>& output_addresses,
           Address stream) {
    std::vector<Tensor> inputs;
    for (std::size_t index = 0; index < method_.inputs().size(); ++index) {
      const Device device = on_host_.at(index) ? Device::cpu() : method_.device();
      inputs.push_back(wrap(input_addresses.at(index), method_.inputs()[index], device));
    }
    std::vector<Tensor> targets;
    for (std::size_t index = 0; index < method_.outputs().size(); ++index) {
      targets.push_back(wrap(output_addresses.at(index), method_.outputs()[index], method_.device()));
    }
    // The later outputs overwrite inputs. They pass through memory of this call, since the method would keep
    // a buffer for each, and thousands of methods are cached.
    std::vector<Tensor> outputs = targets;
    for (std::size_t index = new_outputs_; index < outputs.size(); ++index) outputs[index] = Tensor();
    const std::lock_guard lock(mutex_);
    method_.run(inputs, outputs, pointer_at(stream));
    for (std::size_t index = new_outputs_; index < outputs.size(); ++index)
      targets[index].copy_from(outputs[index]);
  }

 private:
  static Tensor wrap(Address address, const TensorSpec& spec, Device device) {
    return Tensor::wrap(pointer_at(address), spec.dtype, spec.shape, device);
  }

  std::mutex mutex_;
  Method method_;
  std::vector<bool> on_host_;
  std::size_t new_outputs_;
};

}  // namespace

void bind_torch_device(nb::module_& module) {
  using Unlocked = nb::call_guard<WithoutGil>;
  struct TorchDevice {};
  nb::class_<TorchDevice>(module, "torch_device")
      .def_static("install_allocator", install_allocator)
      .def_static("name", [] { return backing_device().name(); })
      .def_static("has_float64", [] { return runtime::has_float64(backing_device()); })
      .def_static("adopt", [](const Tensor& bytes) { TorchAllocator::adopted = bytes.storage(); })
      .def_static("view",
                  [](Address address, int64_t size) { return bytes_at(address, size, backing_device()); })
      .def_static(
          "move",
          [](Address target, bool target_on_host, Address source, bool source_on_host, int64_t size) {
            const auto device = [](bool on_host) { return on_host ? Device::cpu() : backing_device(); };
            bytes_at(target, size, device(target_on_host))
                .copy_from(bytes_at(source, size, device(source_on_host)));
          },
          Unlocked())
      .def_static("allocated_bytes", [] { return TorchAllocator::allocated_bytes.load(); })
      .def_static("peak_bytes", [] { return TorchAllocator::peak_bytes.load(); })
      .def_static("reset_peak", [] { TorchAllocator::peak_bytes = TorchAllocator::allocated_bytes.load(); })
      .def_static("reserved_bytes", [] { return backing_device().memory_use().reserved_bytes; })
      .def_static("empty_cache", [] { backing_device().empty_cache(); });

  nb::class_<TorchKernel>(module, "TorchKernel")
      .def(nb::init<const ops::Function&, const std::string&, std::vector<bool>, std::size_t>())
      .def("run", &TorchKernel::run, nb::call_guard<LockingCall>());

  module.def("is_known_operator", [](std::string name, std::string overload) {
    return ops::is_known_operator({std::move(name), std::move(overload)});
  });
}

}  // namespace ingot::python
