#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "devices/cpu/simd/simd.h"
#include "schedule/body.h"

// A kernel's body as instructions that each work on a whole tile of its loop nest, so that the cost of
// interpreting one is spread over hundreds of elements. Two loop variables span the tile. A value has only
// the elements that differ: one, one for each row, one for each lane, or all.
namespace ingot::cpu {

class Window;

/// Names a value of the bytecode.
using Slot = std::int32_t;
inline constexpr Slot kNoSlot = -1;
/// The caller supplies these two tiles: what a Result reads, and where Builder::output writes.
inline constexpr Slot kResultSlot = 0;
inline constexpr Slot kOutputSlot = 1;

/// Variables of extent 1, for a tile that lacks an axis.
inline constexpr int kNoRowAxis = schedule::kMaxVariables;
inline constexpr int kNoLaneAxis = kNoRowAxis + 1;
inline constexpr int kAxisCount = kNoLaneAxis + 1;

struct TileAxes {
  int row = kNoRowAxis;
  int lane = kNoLaneAxis;
  /// The largest tile.
  int64_t rows = 1;
  int64_t lanes = 1;
};

/// The axes that a value differs along. A value that differs by row alone is laid out as one row of lanes.
enum class Spread : std::uint8_t { Uniform, ByRow, ByLane, Full };

/// An index, sorted by how each part varies over the rows and lanes of one instruction.
struct Address {
  struct Term {
    int source;  // a variable in `variables`, and elsewhere a slot of int64
    int64_t factor;
  };
  int64_t constant = 0;
  int64_t row_stride = 0;
  int64_t lane_stride = 0;
  std::vector<Term> variables;
  std::vector<Term> uniform;
  std::vector<Term> by_row;
  std::vector<Term> by_lane;
  std::vector<Term> by_element;

  bool is_affine_in_lanes() const { return by_lane.empty() && by_element.empty(); }
  bool is_affine() const { return by_row.empty() && is_affine_in_lanes(); }
};

struct Instruction {
  enum class Code : std::uint8_t {
    Compute,    // `function` of the operands, element by element
    Fold,       // `function` of the operands, along an axis
    Window,     // the value of `window`
    Position,   // `address`, as int64
    Quotient,   // `address` / `extent`
    Remainder,  // `address` % `extent`
    InRange,    // whether 0 <= `address` < `extent`
    Check,      // as Expr::Kind::Checked
    View,       // the memory of `buffer` at an `address` that is affine, with contiguous lanes
    Fetch,      // the elements of `buffer` at `address`, under the mask operands[0]
    Put,        // writes operands[1] there
  };
  Code code = Code::Compute;
  Spread spread = Spread::Uniform;
  std::uint8_t element_size = 4;
  std::uint8_t broadcast = 0;  // as in TileOperands
  std::array<std::uint8_t, 3> operand_sizes{};
  std::array<float, 4> constants{};
  std::array<Slot, 3> operands{kNoSlot, kNoSlot, kNoSlot};
  Slot result = kNoSlot;
  /// If given, the result is written over this tile rather than to a register.
  Slot destination = kNoSlot;
  std::size_t register_offset = 0;
  TileFunction function = nullptr;  // of a Fetch or Put, the transposition for its elements, if there is one
  schedule::BufferId buffer = -1;
  int64_t extent = 0;
  Address address;
  std::shared_ptr<const Window> window;
};

/// `setup` runs once, and then `loop` for each trip of the inner loops.
struct Stage {
  std::vector<Instruction> setup;
  std::vector<Instruction> loop;
};

struct Bytecode {
  TileAxes axes;
  std::vector<Stage> stages;
  std::vector<std::pair<Slot, int64_t>> literals;  // the bits of each, in its working type
  Slot slot_count = 0;
  /// A machine's memory holds a Tile for each slot, a table of offsets, and the registers.
  std::size_t table_offset = 0;
  std::size_t register_bytes = 0;
  std::size_t memory_bytes = 0;

  /// The instructions that work on whole tiles: a rough measure of the time an element takes.
  int64_t cost() const;
};

/// Drops the instructions that nothing needs, and gives the others registers.
void finish_bytecode(Bytecode& bytecode);

/// Hands out aligned parts of a thread's working memory.
class ScratchLayout {
 public:
  std::size_t reserve(int64_t bytes) {
    return std::exchange(size_, size_ + static_cast<std::size_t>(round_up(bytes, 64)));
  }
  std::size_t reserve_floats(int64_t count) { return reserve(count * int64_t{sizeof(float)}); }
  std::size_t size() const { return size_; }

 private:
  std::size_t size_ = 0;
};

}  // namespace ingot::cpu
