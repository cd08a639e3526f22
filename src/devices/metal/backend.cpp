#include "devices/metal/backend.h"

#include <bit>
#include <cstring>
#include <new>

#include "core/fail.h"
#include "core/os_memory.h"
#include "core/switches.h"
#include "devices/metal/commands.h"
#include "devices/metal/pipelines.h"
#include "devices/metal/printer.h"
#include "gpu/loaded_kernels.h"
#include "gpu/probes.h"

namespace ingot::metal {
namespace {

/// The system's default GPU. Apple silicon has no other.
struct Adapter {
  Id device = nullptr;
  std::string name;
  std::string description;
  /// Why Ingot cannot use it, if so.
  std::string shortcoming;
};

Adapter find_adapter() {
  const AutoreleasePool pool;
  Id device = runtime().create_default_device();
  if (device == nullptr) fail_device("Metal finds no GPU");
  const std::string name = text_of(mtl::device::kName(device));
  Id process = ns::process_info::kShared(runtime().find_class("NSProcessInfo"));
  const bool suffices = mtl::device::kSupports(device, mtl::GPUFamily::Apple6) &&
                        mtl::device::kSupports(device, mtl::GPUFamily::Metal3);
  return {
      device, name, fmt::format("{}, {}", name, text_of(ns::process_info::kSystemVersion(process))),
      suffices
          ? ""
          : "it takes an A13 or M1 or later, with macOS 13 or iOS 16, and no simulator or virtual machine"};
}

const Adapter& adapter() {
  static const auto& found = *new Adapter(find_adapter());
  return found;
}

/// Metal does not say. Only the ranking of tiles depends on it.
int likely_core_count(std::string_view name) {
  for (const auto& [word, cores] : {std::pair{"Ultra", 60}, {"Max", 32}, {"Apple A", 5}, {"Pro", 16}}) {
    if (name.find(word) != std::string_view::npos) return cores;
  }
  return 8;
}

gpu::Target target_of(const Adapter& gpu) {
  gpu::Target target{
      .capabilities = {.is_gpu = true,
                       .has_float64 = false,
                       .processor_count = likely_core_count(gpu.name),
                       .max_allocation_bytes = mtl::device::kLongestBuffer(gpu.device) - kBindingAlignment,
                       // A queue blocks at its 64th command buffer.
                       .queue_depth = 32,
                       .max_workgroup_size = 1024,
                       .shared_memory_bytes = static_cast<int>(mtl::device::kSharedBytes(gpu.device)),
                       .subgroup_size = is_disabled("subgroups") ? 0 : kSubgroupSize}};
  if (mtl::device::kSupports(gpu.device, mtl::GPUFamily::Apple7) && !is_disabled("subgroups") &&
      !is_disabled("matrix_units"))
    target.matrices = {.rows = 8, .columns = 8, .depth = 8, .has_bfloat16 = has_bfloat(gpu.device)};
  target.capabilities.has_tiled_attention = target.matrices.has_value();
  return target;
}

class MetalBackend final : public gpu::GpuBackend {
 public:
  MetalBackend() { turn_off_what_fails(); }

  const std::string& name() const override { return name_; }
  const std::string& description() const override { return adapter().description; }

  std::shared_ptr<const Storage> allocate(std::size_t size) override {
    return storage_in(memory_.allocate(size), 0, size);
  }
  std::shared_ptr<const Storage> view_mapped(std::span<const std::byte> bytes,
                                             const std::shared_ptr<const void>& mapping) override {
    const bool is_worth_it = bytes.size() >= os::page_size() &&
                             std::bit_cast<std::uintptr_t>(bytes.data()) % kBindingAlignment == 0;
    const auto buffer = is_worth_it && !is_disabled("mapping") ? memory_.view(bytes, mapping) : nullptr;
    return buffer ? storage_in(buffer, bytes.data() - buffer->host, bytes.size()) : nullptr;
  }
  std::shared_ptr<const Storage> borrow(Id handle) {
    const std::shared_ptr<const Buffer> buffer = memory_.borrow(handle);
    return storage_in(buffer, 0, buffer->size);
  }
  void upload(void* destination, const void* host_source, std::size_t size) override {
    if (size > 0) std::memcpy(memory_.on_host(destination, size), host_source, size);
  }
  void download(void* host_destination, const void* source, std::size_t size) override {
    if (size > 0) std::memcpy(host_destination, memory_.on_host(source, size), size);
  }
  void copy(void* destination, const void* source, std::size_t size) override {
    if (size > 0) std::memmove(memory_.on_host(destination, size), memory_.on_host(source, size), size);
  }
  void fill_zero(void* destination, std::size_t size) override {
    if (size > 0) std::memset(memory_.on_host(destination, size), 0, size);
  }
  bool has_streams() const override { return true; }
  void finish_stream(void* stream) override { commands_.finish(stream); }
  MemoryUse memory_use() const override { return memory_.use(); }
  void empty_cache() override {}
  const Memory& memory() const { return memory_; }

  const gpu::Target& target() const override { return target_; }
  std::string identity() const override {
    return fmt::format("{} {}", description(), Digest::of(kernel_prelude()).hex());
  }
  std::string print(const gpu::Code& code, const gpu::Needs& needs) const override {
    return print_kernel(code, needs);
  }
  std::vector<gpu::Loading> load(std::span<const gpu::Source* const> sources,
                                 gpu::Deadline deadline) override {
    const bool with_bfloat = target_.matrices && target_.matrices->has_bfloat16;
    return kernels_.load(sources, deadline, [&](const gpu::Source& source) {
      return build_pipeline(adapter().device, source, with_bfloat);
    });
  }
  gpu::FaultRecord allocate_fault() override {
    const std::shared_ptr<const Buffer> buffer = memory_.allocate(sizeof(gpu::Fault));
    return {{buffer, new (buffer->host) gpu::Fault}, std::bit_cast<void*>(buffer->address)};
  }
  std::unique_ptr<gpu::Recording> record(gpu::LaunchSpan launches) override {
    return commands_.record(launches);
  }
  bool has_stopwatch() const override { return true; }
  gpu::Stopwatch stopwatch(std::vector<gpu::LaunchSpan> pieces, const gpu::Addresses& addresses) override {
    return commands_.stopwatch(pieces, addresses);
  }

 private:
  std::shared_ptr<const Storage> storage_in(const std::shared_ptr<const Buffer>& buffer, std::size_t offset,
                                            std::size_t size) {
    return std::make_shared<const Storage>(
        Storage{Device(*this), std::bit_cast<void*>(buffer->address + offset), size, buffer});
  }

  void turn_off_what_fails() {
    gpu::refuse_if_defective(*this, gpu::probe(*this));
    target_.matrices = gpu::proven_matrix_units(*this);
    target_.capabilities.has_tiled_attention = target_.matrices.has_value();
  }

  std::string name_ = "metal:0";
  gpu::Target target_ = target_of(adapter());
  Memory memory_{adapter().device};
  Commands commands_{adapter().device, memory_};
  gpu::LoadedKernels kernels_;
};

}  // namespace

std::vector<DeviceInfo> list() {
  try {
    const bool is_usable = adapter().shortcoming.empty();
    return {{"metal:0", is_usable, adapter().description + (is_usable ? "" : ": " + adapter().shortcoming)}};
  } catch (const Error& error) {
    return {{"metal", false, error.what()}};
  }
}

Backend& open(int index) {
  if (!adapter().shortcoming.empty())
    fail_device("{} cannot be used: {}", adapter().description, adapter().shortcoming);
  if (index != 0) fail_device("there is no device metal:{}; use \"metal\"", index);
  // Never destroyed: tensors in static objects may outlive it.
  static auto* const backend = new MetalBackend;
  return *backend;
}

std::shared_ptr<const Storage> borrow(Backend& backend, void* buffer) {
  return static_cast<MetalBackend&>(backend).borrow(static_cast<Id>(buffer));
}

BufferView locate(Backend& backend, const void* address, std::size_t size) {
  const auto number = std::bit_cast<std::uint64_t>(address);
  const Buffer buffer = static_cast<MetalBackend&>(backend).memory().holding(number, size);
  return {buffer.handle, number - buffer.address};
}

}  // namespace ingot::metal
