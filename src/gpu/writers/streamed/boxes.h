#pragma once

#include <optional>

#include "gpu/writers/tiles.h"

namespace ingot::gpu {

/// Of a tile's row in shared memory.
inline constexpr int kBoxWidth = 64;
inline constexpr int kBoxChunks = 8;

/// An operand that lies in one buffer with plain strides, so that the copy engine can fetch its tiles.
class Boxes {
 public:
  struct Tile {
    int rows;
    /// Row `b * rows / 4 + 2 * u + e` of the tile is row `8 * u + 2 * b + e` of its stretch of the operand.
    /// As the right side of a warpgroup product, it then leaves each thread with runs of eight columns.
    bool is_interleaved = false;
    /// Workgroups of a cluster that need the same interleaved tile. Each fetches a part for all.
    int sharers = 1;
  };
  /// Nothing if the operand lies otherwise, or is computed.
  static std::optional<Boxes> of(const schedule::Kernel& kernel, const MatrixOperand& operand, Tile tile);

  /// Must precede `copy`, in a block that is still open.
  void select_batch(Emitter& emitter, const Index& batch);
  /// Starts the copy of kBoxWidth elements, from `inner` on, of the rows from `outer` on. One thread does it.
  void copy(Emitter& emitter, Value array, Value barrier, Value first_chunk, Value outer, Value inner) const;

 private:
  Tile tile_;
  schedule::BufferId buffer_ = -1;
  BufferView<Size> shape_;
  /// The coordinates of the last dims, as the kernel has them and as one batch has.
  std::vector<Index> batch_indices_;
  std::vector<Value> batch_coordinates_;
  Value view_;
};

}  // namespace ingot::gpu
