#include "gpu/fault.h"

#include <utility>

#include "core/fail.h"

namespace ingot::gpu {

void Fault::check() {
  switch (std::exchange(kind, Kind::None)) {
    case Kind::None: return;
    case Kind::IndexOutOfRange:
      fail("an index is out of range: {} is not in [0, {}); check the inputs that the program indexes with",
           index, extent);
    case Kind::LoopCutShort:
      fail_unsupported(
          "a kernel loops longer than this device's driver allows, so the result would be wrong; use the cpu "
          "device or a hardware GPU");
  }
}

}  // namespace ingot::gpu
