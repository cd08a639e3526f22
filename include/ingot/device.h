#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

class Backend;

struct DeviceInfo {
  std::string name;  // "cpu", "cuda:0"; just "cuda" when none of that kind was found
  bool available = false;
  std::string description;  // the hardware, or why it is not available
};

struct MemoryUse {
  std::size_t allocated_bytes = 0;  // held by tensors and programs
  std::size_t peak_bytes = 0;
  std::size_t reserved_bytes = 0;  // taken from the driver, including what is kept for reuse
};

/// A cheap handle to a device, which stays open until the process ends. Safe to use from any thread.
class Device {
 public:
  /// `name` is "auto", "cpu", "cuda[:N]", "metal" or "vulkan[:N]". "auto" takes CUDA, then Metal, then a
  /// hardware Vulkan GPU, then the CPU.
  static Device open(std::string_view name = "auto");
  static Device cpu();
  static std::vector<DeviceInfo> list();

  const std::string& name() const;
  const std::string& description() const;
  MemoryUse memory_use() const;
  /// Returns memory kept for reuse to the driver.
  void empty_cache() const;

  bool operator==(const Device&) const = default;

  /// For Ingot's own use.
  explicit Device(Backend& backend) : backend_(&backend) {}
  Backend& backend() const { return *backend_; }

 private:
  Backend* backend_;
};

}  // namespace ingot
