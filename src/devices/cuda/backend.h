#pragma once

#include <vector>

#include "core/backend.h"

namespace ingot::cuda {

std::vector<DeviceInfo> list();
Backend& open(int index);

}  // namespace ingot::cuda
