#include "ingot/device.h"

#include <atomic>
#include <charconv>

#include "core/backend.h"
#include "core/call_waiter.h"
#include "core/device_use.h"
#include "core/fail.h"
#include "core/fork.h"
#include "devices/cpu/backend.h"
#include "devices/cuda/backend.h"
#include "devices/metal/backend.h"
#include "devices/vulkan/backend.h"

namespace ingot {
namespace {

struct DeviceKind {
  std::string_view name;
  /// Both are null for a kind that this build lacks.
  std::vector<DeviceInfo> (*list)();
  Backend& (*open)(int index);
};

/// In the order that "auto" prefers.
constexpr DeviceKind kDeviceKinds[] = {
#ifdef INGOT_WITH_CUDA
    {"cuda", cuda::list, cuda::open},
#else
    {"cuda", nullptr, nullptr},
#endif
#ifdef INGOT_WITH_METAL
    {"metal", metal::list, metal::open},
#else
    {"metal", nullptr, nullptr},
#endif
#ifdef INGOT_WITH_VULKAN
    {"vulkan", vulkan::list, vulkan::open},
#else
    {"vulkan", nullptr, nullptr},
#endif
    {"cpu", cpu::list, cpu::open},
};
constexpr std::string_view kNotBuilt = "this build of Ingot does not include it";

[[noreturn]] void fail_device_name(std::string_view name) {
  fail("'{}' is not a device name; use auto, cpu, cuda[:N], metal or vulkan[:N]", name);
}

/// The number after the colon, or 0 without one.
int device_index(std::string_view name) {
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) return 0;
  int index = -1;
  const char* const end = name.data() + name.size();
  const std::from_chars_result parsed = std::from_chars(name.data() + colon + 1, end, index);
  if (parsed.ec != std::errc() || parsed.ptr != end || index < 0) fail_device_name(name);
  return index;
}

/// A kind of which none was found is listed once, without a number.
bool is_present(const DeviceInfo& info) { return info.name.find(':') != std::string::npos; }

bool is_kind_lost_to_fork(const DeviceKind& kind) {
  return kind.name != "cpu" && was_forked_after_gpu_start();
}

std::vector<DeviceInfo> list_kind(const DeviceKind& kind) {
  if (kind.list == nullptr) return {{std::string(kind.name), false, std::string(kNotBuilt)}};
  if (is_kind_lost_to_fork(kind)) return {{std::string(kind.name), false, std::string(kGpusLostToFork)}};
  std::vector<DeviceInfo> devices = kind.list();
  if (is_present(devices.front())) note_gpu_driver_started();
  return devices;
}

Backend& open_of_kind(const DeviceKind& kind, int index) {
  try {
    Backend& backend = kind.open(index);
    if (backend.capabilities().is_gpu) note_gpu_driver_started();
    return backend;
  } catch (const Error&) {
    list_kind(kind);  // the attempt may have started a driver all the same
    throw;
  }
}

/// The first GPU of this kind that opens, if there is one.
Backend* open_any_gpu(const DeviceKind& kind) {
  const auto pass_over = [](const DeviceInfo& info, std::string_view reason) {
    notice(fmt::format("passing over {}: {}", info.name, reason));
  };
  for (const DeviceInfo& info : list_kind(kind)) {
    if (!info.available) {
      if (is_present(info)) pass_over(info, info.description);
      continue;
    }
    try {
      Backend& backend = open_of_kind(kind, device_index(info.name));
      if (backend.is_hardware_gpu()) return &backend;
    } catch (const Error& error) {
      pass_over(info, error.what());
    }
  }
  return nullptr;
}

Device best_device() {
  if (was_forked_after_gpu_start()) notice(fmt::format("passing over any GPU: {}", kGpusLostToFork));
  for (const DeviceKind& kind : kDeviceKinds) {
    if (Backend* backend = open_any_gpu(kind)) return Device(*backend);
  }
  return Device::cpu();
}

}  // namespace

Device Device::open(std::string_view name) {
  const ForkBarrier barrier;
  if (name == "auto") {
    static const Device best = best_device();
    return Device(usable_backend(best));
  }
  for (const DeviceKind& kind : kDeviceKinds) {
    if (kind.name != name.substr(0, name.find(':'))) continue;
    const int index = device_index(name);
    if (kind.open == nullptr) fail_device("device {} is not available: {}", name, kNotBuilt);
    if (is_kind_lost_to_fork(kind)) fail_device("device {} is not available: {}", name, kGpusLostToFork);
    return Device(open_of_kind(kind, index));
  }
  fail_device_name(name);
}

Device Device::cpu() {
  // Only the first call takes a lock, and helper threads make later ones.
  static std::atomic<Backend*> opened = nullptr;
  if (opened == nullptr) opened = &open("cpu").backend();
  return Device(*opened);
}

std::vector<DeviceInfo> Device::list() {
  const ForkBarrier barrier;
  std::vector<DeviceInfo> devices;
  for (const DeviceKind& kind : kDeviceKinds) {
    for (DeviceInfo& info : list_kind(kind)) devices.push_back(std::move(info));
  }
  return devices;
}

const std::string& Device::name() const { return backend_->name(); }
const std::string& Device::description() const { return backend_->description(); }
MemoryUse Device::memory_use() const { return usable_backend(*this).memory_use(); }
void Device::empty_cache() const {
  await_calls_on(*this);
  usable_backend(*this).empty_cache();
}

}  // namespace ingot
