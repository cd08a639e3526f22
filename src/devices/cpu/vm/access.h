#pragma once

#include <optional>

#include "devices/cpu/vm/bytecode.h"

// The instructions that have an address.
namespace ingot::cpu {

/// An address over the current tile, as a part for each row plus a part for each lane.
class Offsets {
 public:
  /// `table` has room for `lanes` numbers.
  Offsets(const Address& address, int64_t base, const Tile* slots, int64_t lanes, int64_t* table)
      : address_(address), base_(base), slots_(slots), lanes_(lanes), table_(table) {}

  int64_t of_row(int64_t row) const {
    int64_t offset = base_ + row * address_.row_stride;
    for (const Address::Term& term : address_.by_row)
      offset += *slots_[term.source].row<int64_t>(row) * term.factor;
    return offset;
  }
  const int64_t* of_lanes(int64_t row) {
    if (table_row_ < 0 || (table_row_ != row && !address_.by_element.empty())) fill_table(row);
    return table_;
  }
  /// Whether the lanes of this row are neighbours, as they often are although the index is not affine.
  bool is_contiguous(int64_t row) {
    if (address_.is_affine_in_lanes()) return address_.lane_stride == 1 || lanes_ == 1;
    of_lanes(row);
    return table_is_contiguous_;
  }
  std::optional<int64_t> lane_stride() const {
    return address_.is_affine_in_lanes() ? std::optional(address_.lane_stride) : std::nullopt;
  }
  int64_t of_first_lane(int64_t row) {
    return of_row(row) + (address_.is_affine_in_lanes() ? 0 : *of_lanes(row));
  }

 private:
  void fill_table(int64_t row);

  const Address& address_;
  int64_t base_;
  const Tile* slots_;
  int64_t lanes_;
  int64_t* table_;
  int64_t table_row_ = -1;
  bool table_is_contiguous_ = false;
};

/// May turn `tiles.out` into a view of the buffer instead of filling it.
void fetch(const Instruction& instruction, std::byte* buffer, Offsets& offsets, TileOperands& tiles);
void put(const Instruction& instruction, std::byte* buffer, Offsets& offsets, const TileOperands& tiles);
/// Position, Quotient, Remainder and InRange.
void evaluate_index(const Instruction& instruction, Offsets& offsets, const TileOperands& tiles);

}  // namespace ingot::cpu
