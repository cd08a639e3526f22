// The native half of ingot.torch: PyTorch's allocator for the device, and functions run on bare addresses.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "bindings.h"
#include "dtype_caster.h"
#include "gil.h"
#include "ingot_internal/eager.h"
#include "ingot_internal/hosting.h"
#include "ingot_internal/process.h"
#include "shim/shim.h"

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

runtime::EagerMemory& backing_memory() {
  const ForkBarrier barrier;
  static runtime::EagerMemory& memory = runtime::EagerMemory::on(backing_device());
  return memory;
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
    const ForkBarrier barrier;
    block = block && block->size == size ? backing_memory().adopt(block) : backing_memory().allocate(size);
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
    backing_memory().finish();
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

std::vector<void*> pointers_at(const std::vector<Address>& addresses) {
  std::vector<void*> pointers;
  pointers.reserve(addresses.size());
  for (const Address address : addresses) pointers.push_back(pointer_at(address));
  return pointers;
}

/// A function for tensors of PyTorch's own devices.
struct TorchFunction {
  struct Shared {
    Method method;
    std::mutex mutex{};
  };
  TorchFunction(const ops::Function& function, const std::string& device)
      : shared(
            new Shared{runtime::load_function("ingot", function, Device::open(device), Precision::Default)}) {
  }

  std::shared_ptr<Shared> shared;
};

/// The same at one set of shapes.
struct TorchKernel {
  void run(const std::vector<Address>& input_addresses, const std::vector<Address>& output_addresses,
           Address stream) const {
    Method& method = function.shared->method;
    const std::lock_guard lock(function.shared->mutex);
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < method.inputs().size(); ++i) {
      const Device device = on_host.at(i) ? Device::cpu() : method.device();
      inputs.push_back(Tensor::wrap(pointer_at(input_addresses.at(i)), method.inputs()[i].dtype,
                                    input_shapes.at(i), device));
    }
    std::vector<Tensor> outputs;
    for (std::size_t i = 0; i < method.outputs().size(); ++i) {
      outputs.push_back(Tensor::wrap(pointer_at(output_addresses.at(i)), method.outputs()[i].dtype,
                                     output_shapes.at(i), method.device()));
    }
    method.run(inputs, outputs, pointer_at(stream));
  }

  TorchFunction function;
  std::vector<Shape> input_shapes;
  std::vector<bool> on_host;
  std::vector<Shape> output_shapes;
};

// Holders, since a pointer that Python had given out would need the GIL to be dropped.
struct EagerFunction {
  std::shared_ptr<runtime::EagerFunction> function;
};
struct EagerKernel {
  std::shared_ptr<runtime::EagerKernel> kernel;
};

void bind_eager_functions(nb::module_& module) {
  nb::class_<EagerFunction>(module, "EagerFunction")
      .def("__init__",
           [](EagerFunction* self, const ops::Function& function) {
             new (self) EagerFunction{runtime::EagerFunction::load(function, backing_device())};
           })
      .def(
          "at",
          [](const EagerFunction& self, const std::vector<std::pair<DType, Shape>>& inputs,
             std::vector<bool> on_host, std::size_t new_outputs) {
            std::vector<TensorType> types;
            for (const auto& input : inputs) types.push_back({input.first, input.second});
            return EagerKernel{self.function->at(types, {std::move(on_host), new_outputs})};
          },
          nb::call_guard<LockingCall>());
  nb::class_<EagerKernel>(module, "EagerKernel")
      .def_prop_ro("output_shapes",
                   [](const EagerKernel& self) {
                     std::vector<Shape> shapes;
                     for (const TensorType& type : self.kernel->outputs()) shapes.push_back(type.shape);
                     return shapes;
                   })
      .def(
          "run",
          [](const EagerKernel& self, const std::vector<Address>& inputs,
             const std::vector<Address>& outputs) {
            self.kernel->run(pointers_at(inputs).data(), pointers_at(outputs).data());
          },
          nb::call_guard<LockingCall>());
}

void bind_shim(nb::module_& module) {
  using shim::Shim;
  using Layouts = std::vector<std::tuple<Shape, Shape, std::int8_t>>;
  nb::class_<Shim>(module, "TorchShim")
      .def("__init__",
           [](Shim* self, Address table) { new (self) Shim(*static_cast<const Shim*>(pointer_at(table))); })
      .def("register_device",
           [](const Shim& self) { self.register_device([] { backing_memory().finish(); }); })
      .def("intercept", [](const Shim& self, const std::string& name) { self.intercept(name.c_str()); })
      .def("borrow_cpu_kernel",
           [](const Shim& self, const std::string& name) { self.borrow_cpu_kernel(name.c_str()); })
      .def("forget", [](const Shim& self) { self.forget(); })
      .def("remember", [](const Shim& self, const EagerKernel& held, const Layouts& made,
                          std::vector<int> written, std::vector<int> results, std::vector<int> varying) {
        const auto run = [kernel = held.kernel](void* const* inputs, void* const* outputs) {
          try {
            kernel->run(inputs, outputs);
            return true;
          } catch (const Error&) {
            return false;
          }
        };
        shim::Recipe recipe{run, {}, std::move(written), std::move(results), std::move(varying)};
        for (const auto& [shape, strides, dtype] : made) recipe.made.push_back({shape, strides, dtype});
        self.remember(std::move(recipe));
      });
}

}  // namespace

void bind_torch_device(nb::module_& module) {
  using Unlocked = nb::call_guard<WithoutGil>;
  struct TorchDevice {};
  nb::class_<TorchDevice>(module, "torch_device")
      .def_static("install_allocator", install_allocator)
      .def_static("name", [] { return backing_device().name(); })
      .def_static("has_float64", [] { return runtime::has_float64(backing_device()); })
      .def_static("adopt", [](const Tensor& bytes) { TorchAllocator::adopted = bytes.storage(); })
      .def_static(
          "view",
          [](Address address, int64_t size) {
            backing_memory().finish();
            return bytes_at(address, size, backing_device());
          },
          Unlocked())
      .def_static(
          "finish", [] { backing_memory().finish(); }, Unlocked())
      .def_static(
          "move",
          [](Address target, bool target_on_host, Address source, bool source_on_host, int64_t size) {
            const auto device = [](bool on_host) { return on_host ? Device::cpu() : backing_device(); };
            backing_memory().finish();
            bytes_at(target, size, device(target_on_host))
                .copy_from(bytes_at(source, size, device(source_on_host)));
          },
          Unlocked())
      .def_static("allocated_bytes", [] { return TorchAllocator::allocated_bytes.load(); })
      .def_static("peak_bytes", [] { return TorchAllocator::peak_bytes.load(); })
      .def_static("reset_peak", [] { TorchAllocator::peak_bytes = TorchAllocator::allocated_bytes.load(); })
      .def_static("reserved_bytes", [] { return backing_device().memory_use().reserved_bytes; })
      .def_static(
          "empty_cache", [] { backing_memory().empty_cache(); }, Unlocked());

  nb::class_<TorchFunction>(module, "TorchFunction")
      .def(nb::init<const ops::Function&, const std::string&>())
      .def("at", [](const TorchFunction& self, std::vector<Shape> inputs, std::vector<bool> on_host,
                    std::vector<Shape> outputs) {
        return TorchKernel{self, std::move(inputs), std::move(on_host), std::move(outputs)};
      });
  nb::class_<TorchKernel>(module, "TorchKernel").def("run", &TorchKernel::run, nb::call_guard<LockingCall>());

  bind_eager_functions(module);
  bind_shim(module);

  module.def("is_known_operator", [](std::string name, std::string overload) {
    return ops::is_known_operator({std::move(name), std::move(overload)});
  });
}

}  // namespace ingot::python
