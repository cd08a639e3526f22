#include "devices/cuda/backend.h"

#include <array>

#include "core/fail.h"
#include "devices/cuda/executable.h"
#include "devices/cuda/nvrtc.h"

namespace ingot::cuda {
namespace {

int gpu_count() {
  int count = 0;
  check(driver().device_count(&count), "count the GPUs");
  if (count == 0) fail_device("the NVIDIA driver sees no GPU");
  return count;
}

int device_at(int index) {
  if (index >= gpu_count()) fail_device("the NVIDIA driver sees only {} GPUs, numbered from 0", gpu_count());
  int device = 0;
  check(driver().device_get(&device, index), "find a GPU");
  return device;
}

int attribute_of(int device, DeviceAttribute attribute) {
  int value = 0;
  check(driver().device_attribute(&value, attribute, device), "query a GPU");
  return value;
}

Target target_of(int device) {
  const int architecture = 10 * attribute_of(device, DeviceAttribute::ComputeCapabilityMajor) +
                           attribute_of(device, DeviceAttribute::ComputeCapabilityMinor);
  Target target = Target::describe(architecture, attribute_of(device, DeviceAttribute::MultiprocessorCount),
                                   attribute_of(device, DeviceAttribute::MaxSharedMemoryPerBlockOptIn));
  target.overlaps_launches &= driver().add_edges != nullptr;
  return target;
}

std::string describe_hardware(int device) {
  std::array<char, 256> name{};
  std::size_t bytes = 0;
  int version = 0;
  check(driver().device_name(name.data(), name.size() - 1, device), "name a GPU");
  check(driver().device_memory(&bytes, device), "query a GPU");
  check(driver().version(&version), "tell its version");
  return fmt::format("{}, {} GiB, {}, driver for CUDA {}.{}", name.data(), (bytes + (1 << 29)) >> 30,
                     target_of(device).name(), version / 1000, version % 1000 / 10);
}

/// Throws unless some NVRTC serves the GPU.
std::string describe_device(int device) {
  const Nvrtc& nvrtc = Nvrtc::for_architecture(target_of(device).architecture);
  return fmt::format("{}, NVRTC {}", describe_hardware(device), nvrtc.version());
}

DeviceInfo info_of_gpu(int index) {
  const std::string name = fmt::format("cuda:{}", index);
  const int device = device_at(index);
  try {
    return {name, true, describe_device(device)};
  } catch (const Error& error) {
    return {name, false, fmt::format("{}: {}", describe_hardware(device), error.what())};
  }
}

ContextHandle primary_context(int device) {
  ContextHandle context = nullptr;
  check(driver().retain_primary_context(&context, device), "open the GPU");
  return context;
}

/// Works in the primary context, so that its pointers are valid for PyTorch and every other CUDA user.
class CudaBackend : public Backend {
 public:
  CudaBackend(int index, int device)
      : name_(fmt::format("cuda:{}", index)),
        description_(describe_device(device)),
        gpu_(primary_context(device), device, target_of(device),
             attribute_of(device, DeviceAttribute::MemoryPoolsSupported) != 0) {}

  const std::string& name() const override { return name_; }
  const std::string& description() const override { return description_; }
  const Capabilities& capabilities() const override { return gpu_.target.capabilities; }

  std::shared_ptr<const Storage> allocate(std::size_t size) override {
    std::shared_ptr<void> block = gpu_.memory.allocate(size);
    void* const address = block.get();
    return std::make_shared<const Storage>(Storage{Device(*this), address, size, std::move(block)});
  }
  void upload(void* destination, const void* source, std::size_t size) override {
    gpu_.memory.upload(destination, source, size);
  }
  void download(void* destination, const void* source, std::size_t size) override {
    gpu_.memory.copy(destination, source, size);
  }
  void copy(void* destination, const void* source, std::size_t size) override {
    gpu_.memory.copy(destination, source, size);
  }
  void fill_zero(void* destination, std::size_t size) override { gpu_.memory.fill_zero(destination, size); }
  MemoryUse memory_use() const override { return gpu_.memory.use(); }
  void empty_cache() override { gpu_.memory.trim(); }

  void finish_stream(void* stream) override {
    const ContextScope scope(gpu_.context);
    check(driver().synchronize(static_cast<Stream>(stream)), "wait for the caller's stream");
  }

  std::unique_ptr<Executable> compile(const schedule::Plan& plan,
                                      std::vector<std::shared_ptr<const Storage>> constants,
                                      const CompileOptions& options) override {
    return compile_plan(gpu_, plan, std::move(constants), options);
  }

 private:
  std::string name_;
  std::string description_;
  mutable Gpu gpu_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  try {
    std::vector<DeviceInfo> devices(gpu_count());
    for (int index = 0; index < devices.size(); ++index) devices[index] = info_of_gpu(index);
    return devices;
  } catch (const Error& error) {
    return {{"cuda", false, error.what()}};
  }
}

Backend& open(int index) {
  // Never destroyed: tensors in other static objects may outlive any order of destruction.
  static auto& mutex = *new std::mutex;
  static auto& backends = *new std::map<int, CudaBackend>;
  const std::lock_guard lock(mutex);
  return in_context(fmt::format("device cuda:{} is not available", index), [&]() -> Backend& {
    return backends.try_emplace(index, index, device_at(index)).first->second;
  });
}

}  // namespace ingot::cuda
