#include "devices/cuda/backend.h"

#include <array>

#include "core/fail.h"
#include "devices/cuda/kernel_library.h"
#include "devices/cuda/memory.h"
#include "devices/cuda/printer.h"
#include "devices/cuda/replay.h"
#include "gpu/probes.h"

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
  target.has_bulk_copies &= driver().encode_tensor_map != nullptr;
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

/// Throws unless some NVRTC serves the GPU, or the cache folder is prepared for it.
std::string describe_device(int device) {
  return fmt::format("{}, NVRTC {}", describe_hardware(device), Compiler(target_of(device)).version());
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
class CudaBackend final : public gpu::GpuBackend {
 public:
  CudaBackend(int index, int device)
      : name_(fmt::format("cuda:{}", index)),
        description_(describe_device(device)),
        context_(primary_context(device)),
        target_(target_of(device)),
        memory_(context_, device, attribute_of(device, DeviceAttribute::MemoryPoolsSupported) != 0),
        kernels_(context_, target_),
        replayer_(context_, target_.overlaps_launches) {
    gpu::refuse_if_defective(*this, gpu::probe(*this));
  }

  const std::string& name() const override { return name_; }
  const std::string& description() const override { return description_; }

  std::shared_ptr<const Storage> allocate(std::size_t size) override {
    std::shared_ptr<void> block = memory_.allocate(size);
    void* const address = block.get();
    return std::make_shared<const Storage>(Storage{Device(*this), address, size, std::move(block)});
  }
  void upload(void* destination, const void* source, std::size_t size) override {
    memory_.upload(destination, source, size);
  }
  void download(void* destination, const void* source, std::size_t size) override {
    memory_.copy(destination, source, size);
  }
  void copy(void* destination, const void* source, std::size_t size) override {
    memory_.copy(destination, source, size);
  }
  void fill_zero(void* destination, std::size_t size) override { memory_.fill_zero(destination, size); }
  MemoryUse memory_use() const override { return memory_.use(); }
  void empty_cache() override { memory_.trim(); }

  bool has_streams() const override { return true; }
  void finish_stream(void* stream) override {
    const ContextScope scope(context_);
    check(driver().synchronize(static_cast<Stream>(stream)), "wait for the caller's stream");
  }
  bool is_capturing(void* stream) override { return replayer_.is_capturing(static_cast<Stream>(stream)); }

  const gpu::Target& target() const override { return target_; }
  std::string identity() const override {
    return fmt::format("{}, {} processors, {}", description_, target_.capabilities.processor_count,
                       kernels_.compiler().fingerprint());
  }
  std::string print(const gpu::Code& code, const gpu::Needs& needs) const override {
    return print_kernel(code, needs);
  }
  std::vector<gpu::Loading> load(std::span<const gpu::Source* const> sources,
                                 gpu::Deadline deadline) override {
    return kernels_.load(sources, deadline);
  }
  gpu::FaultRecord allocate_fault() override {
    const std::shared_ptr<gpu::Fault> fault = memory_.allocate_fault();
    return {fault, fault.get()};
  }
  std::unique_ptr<gpu::Recording> record(gpu::LaunchSpan launches) override {
    return replayer_.record(launches, 0);
  }
  std::unique_ptr<gpu::Recording> record_lazily(gpu::LaunchSpan launches) override {
    constexpr int kRunsThatRepayGraph = 4;
    return replayer_.record(launches, kRunsThatRepayGraph);
  }
  bool has_stopwatch() const override { return true; }
  gpu::Stopwatch stopwatch(std::vector<gpu::LaunchSpan> pieces, const gpu::Addresses& addresses) override {
    return replayer_.stopwatch(pieces, addresses);
  }

 private:
  std::string name_;
  std::string description_;
  ContextHandle context_;
  Target target_;
  mutable Memory memory_;
  KernelLibrary kernels_;
  Replayer replayer_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  try {
    std::vector<DeviceInfo> devices(gpu_count());
    for (int index = 0; index < devices.size(); ++index) devices[index] = info_of_gpu(index);
    return devices;
  } catch (const Error& error) {
    // With a number it counts as present, so that "auto" says why it passes it over.
    return {{has_driver_failed_to_start() ? "cuda:0" : "cuda", false, error.what()}};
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
