#include "ingot/device.h"

#include <charconv>

#include "core/backend.h"
#include "core/fail.h"
#include "devices/cpu/backend.h"
#include "devices/cuda/backend.h"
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
    {"cuda", cuda::list, cuda::open},
#ifdef INGOT_WITHOUT_VULKAN
    {"vulkan", nullptr, nullptr},
#else
    {"vulkan", vulkan::list, vulkan::open},
#endif
    {"cpu", cpu::list, cpu::open},
};
constexpr std::string_view kNotBuilt = "this build of Ingot does not include it";

[[noreturn]] void fail_device_name(std::string_view name) {
  fail("'{}' is not a device name; use auto, cpu, cuda[:N] or vulkan[:N]", name);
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

/// The first GPU of this kind that opens, if there is one.
Backend* open_any_gpu(const DeviceKind& kind) {
  if (kind.list == nullptr) return nullptr;
  for (const DeviceInfo& info : kind.list()) {
    if (!info.available) continue;
    try {
      Backend& backend = kind.open(device_index(info.name));
      if (backend.is_hardware_gpu()) return &backend;
    } catch (const Error& error) {
      notice(fmt::format("passing over {}: {}", info.name, error.what()));
    }
  }
  return nullptr;
}

Device best_device() {
  for (const DeviceKind& kind : kDeviceKinds) {
    if (Backend* backend = open_any_gpu(kind)) return Device(*backend);
  }
  return Device::cpu();
}

}  // namespace

Device Device::open(std::string_view name) {
  if (name == "auto") {
    static const Device best = best_device();
    return best;
  }
  for (const DeviceKind& kind : kDeviceKinds) {
    if (kind.name != name.substr(0, name.find(':'))) continue;
    const int index = device_index(name);
    if (kind.open == nullptr) fail_device("device {} is not available: {}", name, kNotBuilt);
    return Device(kind.open(index));
  }
  fail_device_name(name);
}

Device Device::cpu() { return Device(cpu::open(0)); }

std::vector<DeviceInfo> Device::list() {
  std::vector<DeviceInfo> devices;
  for (const DeviceKind& kind : kDeviceKinds) {
    if (kind.list == nullptr) {
      devices.push_back({std::string(kind.name), false, std::string(kNotBuilt)});
      continue;
    }
    for (DeviceInfo& info : kind.list()) devices.push_back(std::move(info));
  }
  return devices;
}

const std::string& Device::name() const { return backend_->name(); }
const std::string& Device::description() const { return backend_->description(); }
MemoryUse Device::memory_use() const { return backend_->memory_use(); }
void Device::empty_cache() const { backend_->empty_cache(); }

}  // namespace ingot
