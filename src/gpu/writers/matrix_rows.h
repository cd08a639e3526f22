#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/writers/pipeline.h"

namespace ingot::gpu {

/// Lets the lanes of a subgroup work on the rows of its matrices, as a softmax must. A few neighbouring lanes
/// share each row. With a known layout that costs nothing; otherwise the elements pass through shared memory.
class MatrixRows {
 public:
  /// How the elements are dealt out.
  struct Deal {
    explicit Deal(const Target& target);
    /// That share a row. 0 if the subgroup is too small for its matrices.
    int lanes;
    /// Of each lane.
    int rows;
    /// A lane has runs of this many adjacent columns.
    int run;
    /// Matrices are handled in blocks of this many columns.
    int block;
    /// The chunks of shared memory that each subgroup needs.
    int scratch;
  };
  /// For each of the lane's rows, its elements from left to right.
  using Elements = std::vector<std::vector<Value>>;

  /// This subgroup's scratch memory starts at `array[scratch]`.
  static std::unique_ptr<MatrixRows> make(Emitter& emitter, Value array, Value scratch);
  virtual ~MatrixRows() = default;

  /// Of an array of sums that is `columns` wide.
  virtual Elements read(Value sums, int columns) = 0;
  /// Rounds one block of the lane's elements, and returns an array of left matrices that holds them.
  /// Float32 needs a known layout.
  virtual Value to_left(const Elements& elements, int block, DType dtype) = 0;
  /// Multiplies each of the lane's rows by its factor.
  virtual void scale(Value sums, int columns, std::span<const Value> factors) = 0;
  /// Writes the sums as rows of floats that start at the chunk `first`.
  virtual void store(Value sums, int columns, Value first, int pitch) = 0;
};

}  // namespace ingot::gpu
