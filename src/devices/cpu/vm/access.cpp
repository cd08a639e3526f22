#include "devices/cpu/vm/access.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>

namespace ingot::cpu {
namespace {

enum class Coverage : std::uint8_t { None, Some, All };

/// Tells how much of each row the mask in input 0 lets through.
class MaskRows {
 public:
  explicit MaskRows(const TileOperands& tiles)
      : mask_(tiles.in[0]), lanes_(tiles.is_broadcast(0) ? 1 : tiles.lanes) {
    if (mask_.data != nullptr) first_ = measure(0);
  }
  Coverage coverage(int64_t row) const { return mask_.pitch == 0 ? first_ : measure(row); }
  const std::int32_t* lanes(int64_t row) const { return mask_.row<std::int32_t>(row); }
  /// For a partly masked row, the range of lanes that the mask lets through, if they are contiguous.
  std::optional<std::pair<int64_t, int64_t>> single_run(int64_t row) const {
    const std::int32_t* const wanted = lanes(row);
    int64_t first = 0;
    int64_t end = lanes_;
    while (wanted[first] == 0) ++first;
    while (wanted[end - 1] == 0) --end;
    if (std::accumulate(wanted + first, wanted + end, 0) != end - first) return std::nullopt;
    return std::pair(first, end);
  }
  bool covers_all(int64_t rows) const {
    for (int64_t row = 0; row < (mask_.pitch == 0 ? 1 : rows); ++row) {
      if (coverage(row) != Coverage::All) return false;
    }
    return true;
  }

 private:
  Coverage measure(int64_t row) const {
    const std::int32_t count =
        lanes_ == 1 ? *lanes(row) : std::accumulate(lanes(row), lanes(row) + lanes_, 0);
    if (count == 0) return Coverage::None;
    return count == lanes_ ? Coverage::All : Coverage::Some;
  }

  Tile mask_;
  int64_t lanes_;
  Coverage first_ = Coverage::All;
};

template <class T>
void gather_strided(const T* first, int64_t stride, int64_t count, T* out) {
  int64_t done = 0;
  // Pairs are common: complex numbers, packed weights, pools. Compilers make vectors of blocks of a fixed
  // size.
  constexpr int64_t kBlock = 16;
  for (; stride == 2 && done + kBlock < count; done += kBlock) {
    std::array<T, 2 * kBlock> pairs;
    std::array<T, kBlock> taken;
    std::memcpy(pairs.data(), first + 2 * done, sizeof pairs);
    for (int64_t i = 0; i < kBlock; ++i) taken[i] = pairs[2 * i];
    std::memcpy(out + done, taken.data(), sizeof taken);
  }
  for (; done < count; ++done) out[done] = first[done * stride];
}

template <class T>
void fetch_rows(const T* buffer, Offsets& offsets, const MaskRows& mask, const TileOperands& tiles) {
  const int64_t lanes = tiles.lanes;
  for (int64_t row = 0; row < tiles.rows; ++row) {
    T* const out = tiles.out.row<T>(row);
    const Coverage coverage = mask.coverage(row);
    if (coverage == Coverage::None) {
      std::memset(out, 0, lanes * sizeof(T));
    } else if (coverage == Coverage::All && offsets.is_contiguous(row)) {
      std::memcpy(out, buffer + offsets.of_first_lane(row), lanes * sizeof(T));
    } else if (coverage == Coverage::All && offsets.lane_stride()) {
      gather_strided(buffer + offsets.of_row(row), *offsets.lane_stride(), lanes, out);
    } else if (const auto run = offsets.is_contiguous(row) ? mask.single_run(row) : std::nullopt) {
      const auto [first, end] = *run;
      std::memset(out, 0, lanes * sizeof(T));
      std::memcpy(out + first, buffer + (offsets.of_first_lane(row) + first), (end - first) * sizeof(T));
    } else {
      const int64_t start = offsets.of_row(row);
      const int64_t* const table = offsets.of_lanes(row);
      if (coverage == Coverage::All) {
        for (int64_t lane = 0; lane < lanes; ++lane) out[lane] = buffer[start + table[lane]];
      } else {
        const std::int32_t* const wanted = mask.lanes(row);
        for (int64_t lane = 0; lane < lanes; ++lane)
          out[lane] = wanted[lane] ? buffer[start + table[lane]] : 0;
      }
    }
  }
}

template <class T>
void put_rows(T* buffer, Offsets& offsets, const MaskRows& mask, const TileOperands& tiles) {
  const int64_t lanes = tiles.lanes;
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const T* const in = tiles.in[1].row<T>(row);
    const Coverage coverage = mask.coverage(row);
    if (coverage == Coverage::All && offsets.is_contiguous(row)) {
      std::memcpy(buffer + offsets.of_first_lane(row), in, lanes * sizeof(T));
    } else if (coverage != Coverage::None) {
      const int64_t start = offsets.of_row(row);
      const int64_t* const table = offsets.of_lanes(row);
      for (int64_t lane = 0; lane < lanes; ++lane) {
        if (coverage == Coverage::All || mask.lanes(row)[lane] != 0) buffer[start + table[lane]] = in[lane];
      }
    }
  }
}

template <class Visit>
void visit_elements(std::byte* buffer, int element_size, const Visit& visit) {
  switch (element_size) {
    case 1: return visit(reinterpret_cast<std::uint8_t*>(buffer));
    case 2: return visit(reinterpret_cast<std::uint16_t*>(buffer));
    case 4: return visit(reinterpret_cast<std::uint32_t*>(buffer));
    default: return visit(reinterpret_cast<std::uint64_t*>(buffer));
  }
}

/// Whether the tile is transposed in memory, and the instruction has a function to transpose it.
bool is_transposed(const Instruction& instruction, const MaskRows& mask, int64_t rows) {
  const Address& address = instruction.address;
  return instruction.function != nullptr && address.row_stride == 1 && address.lane_stride != 1 &&
         address.is_affine() && mask.covers_all(rows);
}

Tile transposed_tile(const Instruction& instruction, std::byte* buffer, const Offsets& offsets) {
  const int64_t size = instruction.element_size;
  return {buffer + offsets.of_row(0) * size, instruction.address.lane_stride * size};
}

/// Divides by multiplying where both numbers have 32 bits, which is exact and many times as quick.
class Divider {
 public:
  explicit Divider(int64_t divisor) : divisor_(divisor), reciprocal_(~std::uint64_t{0} / divisor + 1) {}
  int64_t quotient(int64_t value) const {
    if (((value | divisor_) >> 32) != 0 || divisor_ == 1) return value / divisor_;
    return static_cast<int64_t>(static_cast<__uint128_t>(reciprocal_) * static_cast<std::uint64_t>(value) >>
                                64);
  }
  int64_t remainder(int64_t value) const { return value - quotient(value) * divisor_; }

 private:
  int64_t divisor_;
  std::uint64_t reciprocal_;
};

template <class Out, class Function>
void map_offsets(Offsets& offsets, const TileOperands& tiles, const Function function) {
  const int64_t lanes = tiles.lanes;
  for (int64_t row = 0; row < tiles.rows; ++row) {
    Out* const out = tiles.out.row<Out>(row);
    const int64_t start = offsets.of_row(row);
    const int64_t* const table = offsets.of_lanes(row);
    for (int64_t lane = 0; lane < lanes; ++lane) out[lane] = function(start + table[lane]);
  }
}

/// InRange where the index counts up along the lanes, so that those in range are one run.
void mark_runs(const Offsets& offsets, int64_t extent, const TileOperands& tiles) {
  const int64_t lanes = tiles.lanes;
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const int64_t start = offsets.of_row(row);
    const int64_t first = std::clamp<int64_t>(-start, 0, lanes);
    const int64_t end = std::clamp(extent - start, first, lanes);
    auto* const out = tiles.out.row<std::int32_t>(row);
    std::fill(out, out + first, 0);
    std::fill(out + first, out + end, 1);
    std::fill(out + end, out + lanes, 0);
  }
}

}  // namespace

void Offsets::fill_table(int64_t row) {
  int64_t* const table = table_;
  const int64_t lanes = lanes_;
  const int64_t stride = address_.lane_stride;
  for (int64_t lane = 0; lane < lanes; ++lane) table[lane] = lane * stride;
  table_row_ = row;
  if (address_.is_affine_in_lanes()) return;
  for (const auto* terms : {&address_.by_lane, &address_.by_element}) {
    for (const Address::Term term : *terms) {
      const int64_t* const values = slots_[term.source].row<int64_t>(row);
      for (int64_t lane = 0; lane < lanes; ++lane) table[lane] += values[lane] * term.factor;
    }
  }
  int64_t run = 1;
  while (run < lanes && table[run] == table[0] + run) ++run;
  table_is_contiguous_ = run == lanes;
}

void fetch(const Instruction& instruction, std::byte* buffer, Offsets& offsets, TileOperands& tiles) {
  const Address& address = instruction.address;
  const MaskRows mask(tiles);
  const int64_t size = instruction.element_size;
  const bool may_view =
      instruction.destination == kNoSlot && address.by_row.empty() && address.by_element.empty();
  if (may_view && offsets.is_contiguous(0) && mask.covers_all(tiles.rows)) {
    tiles.out.data = buffer + offsets.of_first_lane(0) * size;
    if (instruction.spread == Spread::Full) tiles.out.pitch = address.row_stride * size;
  } else if (is_transposed(instruction, mask, tiles.rows)) {
    instruction.function(
        {tiles.rows, tiles.lanes, tiles.out, {transposed_tile(instruction, buffer, offsets)}});
  } else {
    visit_elements(buffer, instruction.element_size,
                   [&](auto* typed) { fetch_rows(typed, offsets, mask, tiles); });
  }
}

void put(const Instruction& instruction, std::byte* buffer, Offsets& offsets, const TileOperands& tiles) {
  const MaskRows mask(tiles);
  if (is_transposed(instruction, mask, tiles.rows)) {
    instruction.function(
        {tiles.lanes, tiles.rows, transposed_tile(instruction, buffer, offsets), {tiles.in[1]}});
  } else {
    visit_elements(buffer, instruction.element_size,
                   [&](auto* typed) { put_rows(typed, offsets, mask, tiles); });
  }
}

void evaluate_index(const Instruction& instruction, Offsets& offsets, const TileOperands& tiles) {
  switch (instruction.code) {
    case Instruction::Code::Position:
      return map_offsets<int64_t>(offsets, tiles, [](int64_t value) { return value; });
    case Instruction::Code::InRange:
      if (instruction.address.is_affine_in_lanes() && instruction.address.lane_stride == 1) {
        return mark_runs(offsets, instruction.extent, tiles);
      }
      return map_offsets<std::int32_t>(
          offsets, tiles, [limit = static_cast<std::uint64_t>(instruction.extent)](int64_t value) {
            return static_cast<std::uint64_t>(value) < limit;
          });
    case Instruction::Code::Quotient:
      return map_offsets<int64_t>(offsets, tiles, [divider = Divider(instruction.extent)](int64_t value) {
        return divider.quotient(value);
      });
    default:
      return map_offsets<int64_t>(offsets, tiles, [divider = Divider(instruction.extent)](int64_t value) {
        return divider.remainder(value);
      });
  }
}

}  // namespace ingot::cpu
