#pragma once

#include "gpu/writers/tiles.h"

namespace ingot::gpu {

/// The most shared memory that count_visible_keys adds to a kernel.
inline constexpr int kVisibleKeysSharedBytes = 256;

/// Returns an Index of at least 1: no query of a tile of `rows` sees a key from there on.
/// Looking at a mask costs far less than attending, so a prompt pays neither for the rest of its cache nor
/// for the far side of a causal mask. The whole workgroup must get here.
Value count_visible_keys(Emitter& emitter, int threads, const TilePlace& place, int rows);

}  // namespace ingot::gpu
