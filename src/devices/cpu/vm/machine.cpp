#include "devices/cpu/vm/machine.h"

#include "devices/cpu/vm/access.h"
#include "devices/cpu/vm/window.h"

namespace ingot::cpu {
namespace {

/// Joins the rows into one if all tiles are dense, which saves the work at the ends of short rows.
void join_rows(const Instruction& instruction, TileOperands& tiles) {
  if (tiles.rows == 1 || tiles.out.pitch != tiles.lanes * instruction.element_size) return;
  for (std::size_t i = 0; i < tiles.in.size(); ++i) {
    if (tiles.in[i].pitch != (tiles.is_broadcast(i) ? 0 : tiles.lanes * instruction.operand_sizes[i])) return;
  }
  tiles.lanes *= std::exchange(tiles.rows, 1);
}

int64_t pitch_of(const Instruction& instruction, int64_t elements_per_row) {
  if (instruction.spread == Spread::Full) return elements_per_row * instruction.element_size;
  return instruction.spread == Spread::ByRow ? instruction.element_size : 0;
}

/// Reading as one what was just written as two would wait for all earlier stores, and those go to memory.
Tile copied_in_halves(const Tile& tile) {
  std::byte* data = tile.data;
  asm("" : "+r"(data));
  return {data, tile.pitch};
}

}  // namespace

Machine::Machine(const Bytecode& bytecode, LaunchState& launch, std::byte* memory)
    : bytecode_(bytecode), launch_(launch), memory_(memory), tiles_(reinterpret_cast<Tile*>(memory)) {
  counts_.fill(1);
  for (const auto& [slot, bits] : bytecode.literals) {
    tiles_[slot] = {reinterpret_cast<std::byte*>(const_cast<int64_t*>(&bits)), 0};
  }
}

void Machine::run(const std::vector<Instruction>& instructions) {
  const int64_t rows = counts_[bytecode_.axes.row];
  const int64_t lanes = counts_[bytecode_.axes.lane];
  const std::array<int64_t, 4> lanes_by_spread{1, rows, lanes, lanes};
  TileOperands tiles;
  for (const Instruction& instruction : instructions) {
    if (instruction.code == Instruction::Code::View) {
      tiles_[instruction.result] = {
          launch_.buffers[instruction.buffer] + base_of(instruction.address) * instruction.element_size,
          pitch_of(instruction, instruction.address.row_stride)};
      continue;
    }
    tiles.rows = instruction.spread == Spread::Full ? rows : 1;
    tiles.lanes = lanes_by_spread[static_cast<std::size_t>(instruction.spread)];
    tiles.broadcast = instruction.broadcast;
    tiles.constants = instruction.constants;
    for (std::size_t i = 0; i < tiles.in.size(); ++i) {
      tiles.in[i] =
          instruction.operands[i] == kNoSlot ? Tile{} : copied_in_halves(tiles_[instruction.operands[i]]);
    }
    tiles.out = instruction.destination != kNoSlot
                    ? copied_in_halves(tiles_[instruction.destination])
                    : Tile{memory_ + instruction.register_offset, pitch_of(instruction, lanes)};
    execute(instruction, tiles);
    if (instruction.result != kNoSlot) tiles_[instruction.result] = copied_in_halves(tiles.out);
  }
}

inline void Machine::execute(const Instruction& instruction, TileOperands& tiles) {
  using enum Instruction::Code;
  if (instruction.code == Compute) join_rows(instruction, tiles);
  if (instruction.code == Compute || instruction.code == Fold) return instruction.function(tiles);
  if (instruction.window) return instruction.window->fold(values_.data(), launch_.buffers, tiles);
  if (instruction.code == Check) return check(tiles, instruction.extent);

  Offsets offsets(instruction.address, base_of(instruction.address), tiles_, tiles.lanes,
                  reinterpret_cast<int64_t*>(memory_ + bytecode_.table_offset));
  switch (instruction.code) {
    case Fetch: return fetch(instruction, launch_.buffers[instruction.buffer], offsets, tiles);
    case Put: return put(instruction, launch_.buffers[instruction.buffer], offsets, tiles);
    default: return evaluate_index(instruction, offsets, tiles);
  }
}

inline int64_t Machine::base_of(const Address& address) const {
  int64_t base = address.constant;
  for (const Address::Term& term : address.variables) base += values_[term.source] * term.factor;
  for (const Address::Term& term : address.uniform)
    base += *tiles_[term.source].row<int64_t>(0) * term.factor;
  return base;
}

void Machine::check(const TileOperands& tiles, int64_t extent) {
  for (int64_t row = 0; row < tiles.rows; ++row) {
    for (int64_t lane = 0; lane < tiles.lanes; ++lane) {
      const int64_t index = tiles.in[0].row<int64_t>(row)[lane];
      const bool is_valid = index >= 0 && index < extent;
      tiles.out.row<int64_t>(row)[lane] = is_valid ? index : 0;
      if (!is_valid && !launch_.has_fault.exchange(true)) {
        launch_.faulty_index = index;
        launch_.faulty_extent = extent;
      }
    }
  }
}

}  // namespace ingot::cpu
