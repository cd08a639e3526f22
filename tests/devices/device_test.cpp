#include <gtest/gtest.h>

#include <optional>

#include "core/backend.h"
#include "ingot/error.h"

namespace ingot {
namespace {

std::optional<ErrorKind> failure_to_open(std::string_view name) {
  try {
    Device::open(name);
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

TEST(Device, RefusesMalformedNames) {
  for (const char* name : {"", "gpu", "CPU", "cuda:", "cuda:-1", "cuda:1x", "vulkan:99999999999", "auto:0"}) {
    EXPECT_EQ(failure_to_open(name), ErrorKind::BadInput) << name;
  }
}

TEST(Device, ReportsAbsentDevices) {
  for (const char* name : {"cpu:1", "cuda:4096", "metal:1", "vulkan:4096"}) {
    EXPECT_EQ(failure_to_open(name), ErrorKind::Device) << name;
  }
}

TEST(Device, OpensWhatItLists) {
  int available = 0;
  for (const DeviceInfo& info : Device::list()) {
    EXPECT_FALSE(info.description.empty()) << info.name;
    EXPECT_EQ(failure_to_open(info.name).has_value(), !info.available) << info.name;
    available += info.available ? 1 : 0;
  }
  EXPECT_GE(available, 1);
}

TEST(Device, AutoIsAHardwareGpuOrTheCpu) {
  const Device device = Device::open("auto");
  EXPECT_TRUE(device == Device::cpu() || device.backend().is_hardware_gpu());
}

}  // namespace
}  // namespace ingot
