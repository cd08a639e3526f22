#pragma once

#include <memory>
#include <string_view>

#include "ingot/tensor.h"

// A GPU belongs to the process that started its driver. These keep a forked child away from it.
namespace ingot {

inline constexpr std::string_view kGpusLostToFork =
    "this process was forked after a GPU's driver had started, and drivers do not survive that; use the cpu "
    "device here, fork before the first use of a GPU, or start the process afresh (in Python, the \"spawn\" "
    "start method)";

/// Whether the device is a GPU of the process that this one was forked from.
bool is_lost_to_fork(Device device);

/// The device's backend. Throws a Device error if it is lost.
Backend& usable_backend(Device device);

/// Backend::allocate for memory that the host program gets to hold, and so may drop in a forked child.
std::shared_ptr<const Storage> allocate_for_host(Device device, std::size_t size);

}  // namespace ingot
