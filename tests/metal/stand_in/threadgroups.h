#pragma once

#include <array>
#include <vector>

#include "compiler.h"
#include "objects.h"

namespace stand_in {

inline constexpr std::size_t kThreadgroupBytes = 32 << 10;

struct Dispatch {
  std::shared_ptr<const Kernel> kernel;
  std::array<std::vector<Word>, kSlots> buffers;
  /// Of slot 0, the only one that is emulated.
  std::size_t threadgroup_bytes = 0;
  Size grid{};
  std::size_t threads = 0;
};

/// Runs each threadgroup as fibres, in orders that show a missing barrier. One thread at a time may call it.
void run(const Dispatch& dispatch);

}  // namespace stand_in
