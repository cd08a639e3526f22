#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/tiles.h"

namespace ingot::codegen {

/// A tile of an operand on its way to shared memory. It passes through registers, as 16-byte chunks that
/// nothing looks into, so that other work can go on while they arrive.
class StagedTile {
 public:
  struct Shape {
    int rows;
    /// Along the operand's inner variable; a whole number of chunks.
    int elements;
    /// Shared memory holds floats, rather than the operand's dtype.
    bool widens = false;

    /// In uvec4 from row to row. It is odd, so that a column of them spans all banks.
    int pitch(DType dtype) const {
      return elements * (widens ? 4 : static_cast<int>(size_of(dtype))) / 16 | 1;
    }
    int size(DType dtype) const { return rows * pitch(dtype); }
  };

  /// Declares the registers. The tile will lie from `array[start]` on.
  StagedTile(Emitter& emitter, int threads, const MatrixOperand& operand, const Shape& shape,
             std::string array, int start);

  /// `outer` gives the operand's row for each of the tile's. What lies past the operand's edges is 0.
  void fetch(const Index& batch, const std::function<Index(const Index& row)>& outer,
             const Index& first_element);
  void deposit();

  int start() const { return start_; }
  int pitch() const { return shape_.pitch(dtype_); }
  int end() const { return start_ + shape_.size(dtype_); }

 private:
  std::string chunk_text(std::span<const ExprId> elements);

  Emitter& emitter_;
  int threads_;
  MatrixOperand operand_;
  Shape shape_;
  std::string array_;
  int start_;
  DType dtype_;
  int per_chunk_;
  int chunks_per_row_;
  std::vector<std::string> registers_;
};

}  // namespace ingot::codegen
