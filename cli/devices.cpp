#include "support.h"

namespace ingot::cli {

int list_devices() {
  for (const DeviceInfo& device : Device::list()) {
    fmt::print("{:<9} {}{}\n", device.name, device.available ? "" : "not available: ", device.description);
  }
  return kDone;
}

}  // namespace ingot::cli
