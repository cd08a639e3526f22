#pragma once

#include <functional>
#include <vector>

#include "core/backend.h"
#include "devices/vulkan/features.h"

namespace ingot::vulkan {

/// Hardware comes before software, so that index 0 is the best device.
std::vector<DeviceInfo> list();
Backend& open(int index);

/// A further device on the same hardware, with fewer features. Like any other, it is never closed.
Backend& open_restricted(int index, const std::function<void(Features&)>& restrict);

}  // namespace ingot::vulkan
