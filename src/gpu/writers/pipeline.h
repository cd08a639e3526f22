#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "gpu/writers/tiles.h"

// How tiles of operands reach shared memory, step after step.
namespace ingot::gpu {

inline constexpr int kChunkBytes = 16;

/// How a tile lies in a shared array of chunks.
struct TileLayout {
  int rows;
  /// Of a row, in the operand's dtype.
  int chunks;
  /// How many chunks each of those becomes, where half precision is widened to floats.
  int widening = 1;
  /// Rows are 8 chunks long, and each has them in another order, as warpgroup products expect.
  bool is_swizzled = false;

  /// A swizzle or an odd pitch spreads a column of chunks over all banks.
  int pitch() const { return is_swizzled ? chunks : chunks * widening | 1; }
  int size() const { return rows * pitch(); }
};

struct SharedTile {
  Value array;
  Value start;
  TileLayout layout;

  Value row_start(Value row) const { return start + row * layout.pitch(); }
  Value chunk_index(Value row, Value chunk) const {
    return row_start(row) + (layout.is_swizzled ? chunk ^ row % 8 : chunk);
  }
};

/// What each step takes from an operand. What lies past its edges is 0.
struct TileStream {
  MatrixOperand operand;
  Index batch;
  TileLayout layout;
  /// The operand's row for each of the tile's.
  std::function<Index(const Index& step, const Index& row)> outer;
  /// Each step takes the next stretch of those rows, instead of their start.
  bool advances = false;
};

/// The first `threads` start async copies of one step's tile. Returns false if they had to compute any of it,
/// and stored that themselves.
bool copy_tile(Emitter& emitter, int threads, const TileStream& stream, const Index& step,
               const SharedTile& tile);

/// The steps of one workgroup.
struct Steps {
  Value first;
  Value count;
};

/// The buffers that steps take in turn.
struct Ring {
  /// With 0 there is one buffer, and tiles wait for it in registers. Any other needs async copies.
  int stages = 0;
  /// How many steps are on their way from memory at a time.
  int ahead = 1;
  bool feeds_warpgroups = false;
};

class Pipeline {
 public:
  /// Works on one step's tiles, and calls `refill` once, where the next copies overlap it best. Every thread
  /// must get there.
  using Consumer =
      std::function<void(Value step, std::span<const SharedTile> tiles, const Builder::Block& refill)>;
  struct Setup {
    int threads;
    std::vector<TileStream> streams;
    /// No step's number reaches this.
    Size step_limit;
    Ring ring;
    Value array;
    /// Where the first buffer starts in `array`.
    int start = 0;
  };
  static std::unique_ptr<Pipeline> make(Emitter& emitter, Setup setup);
  virtual ~Pipeline() = default;

  /// A tile that is there for all steps.
  virtual void hold(const TileStream& stream, int start) = 0;
  /// May start the first copies of one stream, ahead of the others.
  virtual void start_early(std::size_t /*stream*/, const Steps& /*steps*/) {}
  /// May start those of the rest. It must precede `run`.
  virtual void start(const Steps& /*steps*/) {}
  /// With a ring of stages, other threads may still be in the last step when one has left it.
  virtual void run(const Steps& steps, const Consumer& consume) = 0;
};

}  // namespace ingot::gpu
