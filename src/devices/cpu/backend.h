#pragma once

#include <vector>

#include "core/backend.h"

namespace ingot::cpu {

std::vector<DeviceInfo> list();
/// There is one CPU device, with index 0.
Backend& open(int index);

}  // namespace ingot::cpu
