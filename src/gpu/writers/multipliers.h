#pragma once

#include <memory>

#include "gpu/writers/tiled_product.h"

namespace ingot::gpu {

/// The arithmetic of a tiled product on one Engine. It deals a tile's rows out in turn, so that every band
/// has some of each worker's.
class Multiplier {
 public:
  /// Rows of floats in a shared array of chunks. Each depth worker writes ProductTiling::own_rows of them.
  struct Results {
    Value array;
    Value start;
    int pitch;
  };
  static std::unique_ptr<Multiplier> make(Emitter& emitter, const ProductTiling& tiling);
  virtual ~Multiplier() = default;

  /// The column of the result that a row of the right tile stands for.
  virtual Index column_of(const Index& row) const { return row; }
  /// Declares the sums.
  virtual void begin() = 0;
  /// Adds one step to them; see Pipeline::Consumer.
  virtual void multiply(const SharedTile& left, const SharedTile& right, const Ring& ring,
                        const Builder::Block& refill) = 0;
  virtual void end() {}
  /// With splits, each row goes to the workgroup that finishes it.
  virtual void deliver(const Results& results, Value band) = 0;
};

/// Loads a left or right matrix whose first element is at this row and chunk of a tile.
void load_matrix(Builder& code, Op op, Value matrix, const SharedTile& tile, Value row, Value chunk,
                 DType dtype);

}  // namespace ingot::gpu
