// What PyTorch lets only C++ give a device.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/empty_ops.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include "recipes.h"

namespace ingot::shim {
namespace {

c10::Device only_device() { return {c10::kPrivateUse1, 0}; }

/// There is one device and one stream, so only waiting means anything.
class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  explicit Guard(void (*finish)()) : finish_(finish) {}

  c10::DeviceType type() const override { return c10::kPrivateUse1; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device getDevice() const override { return only_device(); }
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return only_device(); }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}
  void synchronizeDevice(const c10::DeviceIndex /*index*/) const override { finish_(); }

  c10::Stream getStream(c10::Device /*device*/) const override {
    return c10::Stream(c10::Stream::DEFAULT, only_device());
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream /*stream*/) const override { return getStream(only_device()); }
  void synchronizeStream(const c10::Stream& /*stream*/) const override { finish_(); }
  bool queryStream(const c10::Stream& /*stream*/) const override { return queryEvent(nullptr); }

  void record(void** /*event*/, const c10::Stream& /*stream*/, const c10::DeviceIndex /*index*/,
              const c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  void synchronizeEvent(void* /*event*/) const override { finish_(); }
  bool queryEvent(void* /*event*/) const override {
    finish_();
    return true;
  }

 private:
  void (*finish_)();
};

/// The CPU draws the device's random numbers, so this is its generator under the device's name.
class Generator final : public at::CPUGeneratorImpl {
 public:
  Generator() { device_ = only_device(); }

 private:
  Generator* clone_impl() const override {
    auto copy = std::make_unique<Generator>();
    copy->set_state(*get_state());
    return copy.release();
  }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  at::Generator getNewGenerator(c10::DeviceIndex /*index*/) const override {
    return at::make_generator<Generator>();
  }
};

/// Its registrations last as long as it does, which is for ever.
torch::Library& library_for(const std::string& space) {
  static auto& libraries = *new std::map<std::string, torch::Library>;
  return libraries
      .try_emplace(space, torch::Library::IMPL, space, c10::DispatchKey::PrivateUse1, __FILE__, __LINE__)
      .first->second;
}

at::Tensor empty(c10::IntArrayRef shape, std::optional<c10::ScalarType> dtype,
                 std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                 std::optional<bool> is_pinned, std::optional<c10::MemoryFormat> format) {
  if (device && device->index() > 0) {
    // Python has the error for it.
    return at::_ops::empty_memory_format::redispatch(c10::DispatchKeySet(kPythonKey),
                                                     c10::fromIntArrayRefSlow(shape), dtype, layout, device,
                                                     is_pinned, format);
  }
  return at::detail::empty_generic(shape, c10::GetAllocator(c10::kPrivateUse1),
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(c10::IntArrayRef shape, c10::IntArrayRef strides,
                         std::optional<c10::ScalarType> dtype, std::optional<c10::Layout> layout,
                         std::optional<c10::Device> device, std::optional<bool> is_pinned) {
  if (device && device->index() > 0) return empty(shape, dtype, layout, device, is_pinned, {});
  return new_tensor(shape, strides, c10::dtype_or_default(dtype));
}

/// PyTorch would want pinned memory for a copy that does not block.
void to_copy(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  constexpr std::size_t kNonBlockingFromEnd = 2;
  (*stack)[stack->size() - kNonBlockingFromEnd] = false;
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
}

void call_cpu_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

void register_device(void (*finish)()) {
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  static const c10::impl::DeviceGuardImplRegistrar kRegistrar(c10::kPrivateUse1, new Guard(finish));
  library_for("aten")
      .impl("empty.memory_format", TORCH_FN(empty))
      .impl("empty_strided", TORCH_FN(empty_strided))
      .impl("_to_copy", torch::CppFunction::makeFromBoxedFunction<to_copy>());
}

void intercept(const char* name) {
  if (*name == '\0') {
    library_for("_").fallback(torch::CppFunction::makeFromBoxedFunction<call>());
  } else {
    library_for("aten").impl(name, torch::CppFunction::makeFromBoxedFunction<call>());
  }
}

void borrow_cpu_kernel(const char* name) {
  library_for("aten").impl(name, torch::CppFunction::makeFromBoxedFunction<call_cpu_kernel>());
}

}  // namespace
}  // namespace ingot::shim

extern "C" __attribute__((visibility("default"))) const ingot::shim::Shim* ingot_torch_shim() {
  using namespace ingot::shim;
  static constexpr Shim kShim{register_device, intercept, borrow_cpu_kernel, remember, forget};
  return &kShim;
}
