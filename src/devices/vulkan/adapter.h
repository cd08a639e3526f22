#pragma once

#include <string>
#include <vector>

#include "devices/vulkan/api.h"
#include "devices/vulkan/features.h"

namespace ingot::vulkan {

/// A physical device, and what it offers.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::vector<VkExtensionProperties> extensions;
  std::string description;
  /// Why it cannot be used; empty if it can.
  std::string shortcoming;
  Features features;
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  /// Its subgroups have the size in `features` only if a pipeline asks for that.
  bool must_request_subgroup_size = false;

  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
};

Adapter read_adapter(VkPhysicalDevice handle);

/// Usable ones first; among those discrete GPUs, then other GPUs, then software.
const std::vector<Adapter>& adapters();

/// A logical device with one queue, and with what `features` needs turned on.
VkDevice create_device(const Adapter& adapter, const Features& features);

}  // namespace ingot::vulkan
