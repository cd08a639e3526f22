#include "devices/vulkan/backend.h"

#include <algorithm>
#include <bit>
#include <new>

#include "core/fail.h"
#include "core/switches.h"
#include "devices/vulkan/pipelines.h"
#include "devices/vulkan/recording.h"
#include "devices/vulkan/spirv.h"
#include "devices/vulkan/transfers.h"
#include "gpu/probes.h"

namespace ingot::vulkan {
namespace {

VkDeviceAddress device_address(const void* address) { return std::bit_cast<VkDeviceAddress>(address); }

std::string name_of_device(std::size_t index) { return fmt::format("vulkan:{}", index); }

std::string describe(const Adapter& adapter) {
  return adapter.description + (adapter.is_software() ? " (software)" : "");
}

class VulkanBackend final : public gpu::GpuBackend {
 public:
  VulkanBackend(int index, const Features& features)
      : name_(name_of_device(index)),
        description_(describe(adapters()[index])),
        gpu_(adapters()[index], features),
        tensors_(gpu_, Heap::Use::Tensors),
        tables_(gpu_, Heap::Use::Tables),
        transfers_(gpu_, tensors_),
        pipelines_(gpu_),
        recorder_(gpu_, tables_) {
    turn_off_what_fails();
  }

  const std::string& name() const override { return name_; }
  const std::string& description() const override { return description_; }
  bool is_hardware_gpu() const override { return !gpu_.adapter().is_software(); }

  std::shared_ptr<const Storage> allocate(std::size_t size) override { return storage_in(tensors_, size); }
  std::shared_ptr<const Storage> allocate_mailbox(std::size_t size) override {
    return storage_in(tables_, size);
  }
  void upload(void* destination, const void* host_source, std::size_t size) override {
    if (const std::optional<Place> mailbox = tables_.find(device_address(destination), size)) {
      std::copy_n(static_cast<const std::byte*>(host_source), size, mailbox->host);
    } else {
      transfers_.upload(device_address(destination), static_cast<const std::byte*>(host_source), size);
    }
  }
  void download(void* host_destination, const void* source, std::size_t size) override {
    if (const std::optional<Place> mailbox = tables_.find(device_address(source), size)) {
      std::copy_n(mailbox->host, size, static_cast<std::byte*>(host_destination));
    } else {
      transfers_.download(static_cast<std::byte*>(host_destination), device_address(source), size);
    }
  }
  void copy(void* destination, const void* source, std::size_t size) override {
    transfers_.copy(device_address(destination), device_address(source), size);
  }
  void fill_zero(void* destination, std::size_t size) override {
    transfers_.fill_zero(device_address(destination), size);
  }
  MemoryUse memory_use() const override { return tensors_.use(); }
  void empty_cache() override {
    tensors_.trim();
    tables_.trim();
  }

  const gpu::Target& target() const override { return gpu_.features(); }
  std::string identity() const override { return pipelines_.identity(); }
  std::string print(const gpu::Code& code, const gpu::Needs& needs) const override {
    return print_shader(gpu_.features(), code, needs);
  }
  std::vector<gpu::Loading> load(std::span<const gpu::Source* const> sources,
                                 gpu::Deadline deadline) override {
    return pipelines_.load(sources, deadline);
  }
  gpu::FaultRecord allocate_fault() override {
    const std::shared_ptr<const Place> place = tables_.allocate(sizeof(gpu::Fault));
    return {{place, new (place->host) gpu::Fault}, std::bit_cast<void*>(place->address)};
  }
  std::unique_ptr<gpu::Recording> record(gpu::LaunchSpan launches) override {
    return recorder_.record(launches, 0);
  }
  std::unique_ptr<gpu::Recording> record_lazily(gpu::LaunchSpan launches) override {
    constexpr int kRunsThatRepayCommandBuffer = 4;
    return recorder_.record(launches, kRunsThatRepayCommandBuffer);
  }
  bool has_stopwatch() const override { return gpu_.adapter().timestamp_bits > 0; }
  gpu::Stopwatch stopwatch(std::vector<gpu::LaunchSpan> pieces, const gpu::Addresses& addresses) override {
    return recorder_.stopwatch(std::move(pieces), addresses);
  }

 private:
  std::shared_ptr<const Storage> storage_in(Heap& heap, std::size_t size) {
    const std::shared_ptr<const Place> place = heap.allocate(size);
    return std::make_shared<const Storage>(
        Storage{Device(*this), std::bit_cast<void*>(place->address), size, place});
  }

  void turn_off_what_fails() {
    Features features = gpu_.features();
    gpu::Defects defects = gpu::probe(*this);
    const auto try_again = [&] {
      gpu_.restrict_to(features);
      defects = gpu::probe(*this);
    };
    const auto go_without = [&](std::string_view what) {
      notice(fmt::format("{} runs without {}, which failed a test on this driver", name_, what));
      try_again();
    };
    if ((defects.numbering || defects.shuffles) && features.capabilities.subgroup_size > 0) {
      features.capabilities.subgroup_size = 0;
      features.capabilities.has_tiled_attention = false;
      features.matrices.reset();
      go_without("subgroups");
    }
    if (defects.float16_rounding && std::exchange(features.rounds_float16, false))
      go_without("its own rounding to float16");
    features.hides_factors = defects.zero_products;
    features.hides_cancellations = defects.cancellations;
    if (features.hides_factors || features.hides_cancellations) try_again();
    features.cuts_loops_short = defects.long_loops;
    gpu_.restrict_to(features);
    gpu::refuse_if_defective(*this, defects);
    features.matrices = gpu::proven_matrix_units(*this);
    features.capabilities.has_tiled_attention = features.matrices.has_value();
    gpu_.restrict_to(features);
    if (features.matrices && !is_disabled("matrix_layout")) find_matrix_layout(features);
    empty_cache();
  }

  /// No driver promises one, but attention is faster where it can keep its softmax in registers.
  void find_matrix_layout(const Features& features) {
    for (const int swaps : {0, 3, 1, 2}) {
      Features supposed = features;
      supposed.swaps_sum_pairs = swaps % 2 == 1;
      supposed.swaps_left_pairs = swaps / 2 == 1;
      supposed.matrices->has_known_layout = true;
      gpu_.restrict_to(supposed);
      if (gpu::proves_known_layout(*this)) return;
    }
    gpu_.restrict_to(features);
  }

  std::string name_;
  std::string description_;
  Gpu gpu_;
  Heap tensors_;
  Heap tables_;
  Transfers transfers_;
  Pipelines pipelines_;
  Recorder recorder_;
};

Features usable_features(int index) {
  if (index >= adapters().size()) {
    fail_device("there is no device vulkan:{}; `ingot devices` lists those that were found", index);
  }
  const Adapter& adapter = adapters()[index];
  if (!adapter.shortcoming.empty())
    fail_device("{} cannot be used: {}", adapter.description, adapter.shortcoming);
  require_shader_compiler();
  Features features = as_configured(adapter.features);
  features.capabilities.has_tiled_attention = features.matrices.has_value();
  return features;
}

/// Never destroyed: tensors in static objects may outlive it.
struct OpenDevices {
  std::mutex mutex;
  std::map<int, Backend*> by_index;
  std::vector<Backend*> restricted;
};

OpenDevices& open_devices() {
  static auto* const devices = new OpenDevices;
  return *devices;
}

}  // namespace

std::vector<DeviceInfo> list() {
  try {
    if (adapters().empty()) return {{"vulkan", false, "no Vulkan driver found a device"}};
    require_shader_compiler();
  } catch (const Error& error) {
    return {{"vulkan", false, error.what()}};
  }
  std::vector<DeviceInfo> devices;
  for (const Adapter& adapter : adapters()) {
    const bool is_usable = adapter.shortcoming.empty();
    devices.push_back({name_of_device(devices.size()), is_usable,
                       describe(adapter) + (is_usable ? "" : ": " + adapter.shortcoming)});
  }
  return devices;
}

Backend& open(int index) {
  const std::scoped_lock lock(open_devices().mutex);
  Backend*& backend = open_devices().by_index[index];
  if (backend == nullptr) backend = new VulkanBackend(index, usable_features(index));
  return *backend;
}

Backend& open_restricted(int index, const std::function<void(Features&)>& restrict) {
  Features features = usable_features(index);
  restrict(features);
  const std::scoped_lock lock(open_devices().mutex);
  return *open_devices().restricted.emplace_back(new VulkanBackend(index, features));
}

}  // namespace ingot::vulkan
