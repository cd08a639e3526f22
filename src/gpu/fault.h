#pragma once

#include <cstdint>

namespace ingot::gpu {

/// What a kernel writes when it cannot do its work. prelude.h.in knows this layout.
struct alignas(16) Fault {
  enum class Kind : std::uint32_t { None, IndexOutOfRange, LoopCutShort };
  std::int64_t index = 0;
  std::int64_t extent = 0;
  Kind kind = Kind::None;

  /// Throws the error that it stands for, if any, and clears it.
  void check();
};

}  // namespace ingot::gpu
