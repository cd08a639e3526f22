#pragma once

#include <optional>

#include "devices/cpu/vm/machine.h"
#include "schedule/plan.h"

// How the hand-written kernels reach a kernel's expressions: a rectangular block at a time.
namespace ingot::cpu {

struct Interval {
  int64_t first = 0;
  int64_t count = 0;
  int64_t end() const { return first + count; }
};

/// The part of [0, `extent`) that starts at `first` and has at most `size`.
constexpr Interval part_of(int64_t extent, int64_t first, int64_t size) {
  return {first, extent - first < size ? extent - first : size};
}

struct Block {
  int64_t batch = 0;
  Interval rows;
  Interval lanes;
};

/// Runs a kernel's expressions over a block of two loop variables, a tile at a time.
class BlockEvaluator {
 public:
  /// Evaluates `value`, in its working type.
  static BlockEvaluator reader(const schedule::Kernel& kernel, schedule::ExprId value,
                               schedule::Variable rows, schedule::Variable lanes, const Simd& simd,
                               ScratchLayout& layout);
  /// Does the stores, over kRow and kColumn, with a Result of `result_size` bytes.
  static BlockEvaluator writer(const schedule::Kernel& kernel, int64_t result_size, const Simd& simd,
                               ScratchLayout& layout);

  /// `tile` holds the block: it is filled by a reader, and is the Result for a writer.
  void run(LaunchState& launch, std::byte* scratch, const Block& block, Tile tile) const;
  /// For a reader: a view of the buffer if that holds the block as it is, or else `spare`, filled with it.
  Tile read(LaunchState& launch, std::byte* scratch, const Block& block, Tile spare) const;
  /// Lists cache lines that hold the block, in the buffers that have it as rows. Returns the end of the list,
  /// which stops short of `limit`.
  const std::byte** list_lines(const LaunchState& launch, const Block& block, const std::byte** lines,
                               const std::byte** limit) const;
  bool reads_in_place() const { return in_place_.has_value(); }

 private:
  struct InPlace {
    schedule::BufferId buffer;
    int64_t row_stride;
    schedule::Index batch_offset;  // of the first row and lane
  };
  class Recipe;

  Bytecode bytecode_;
  std::size_t memory_offset_ = 0;
  Slot tile_slot_ = kOutputSlot;
  int64_t element_size_ = 4;
  /// The lanes are counted as `period_` * outer + inner, and no tile spans two values of outer.
  int64_t period_ = 1;
  std::optional<InPlace> in_place_;
};

/// Whether the loads of `value` run through memory along `variable` at least as much as along `other`.
bool is_contiguous_along(const schedule::Kernel& kernel, schedule::ExprId value, schedule::Variable variable,
                         schedule::Variable other);

}  // namespace ingot::cpu
