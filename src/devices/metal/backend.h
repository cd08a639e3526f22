#pragma once

#include <vector>

#include "core/backend.h"
#include "ingot/metal.h"

namespace ingot::metal {

/// Never empty: without a device, the one entry says why.
std::vector<DeviceInfo> list();
Backend& open(int index);

/// These are for the functions of ingot/metal.h. `backend` is one that `open` gave.
std::shared_ptr<const Storage> borrow(Backend& backend, void* buffer);
BufferView locate(Backend& backend, const void* address, std::size_t size);

}  // namespace ingot::metal
