#include "devices/cpu/vm/bytecode.h"

#include <algorithm>
#include <map>

namespace ingot::cpu {
namespace {

using InstructionList = std::vector<Instruction>;

template <class Visit>
void for_each_slot_used(const Instruction& instruction, const Visit& visit) {
  for (const Slot operand : instruction.operands) {
    if (operand != kNoSlot) visit(operand);
  }
  if (instruction.destination != kNoSlot) visit(instruction.destination);
  const Address& address = instruction.address;
  for (const auto* terms : {&address.uniform, &address.by_row, &address.by_lane, &address.by_element}) {
    for (const Address::Term& term : *terms) visit(term.source);
  }
}

std::vector<InstructionList*> lists_in_order(Bytecode& bytecode) {
  std::vector<InstructionList*> lists;
  for (Stage& stage : bytecode.stages) lists.insert(lists.end(), {&stage.setup, &stage.loop});
  return lists;
}

void drop_unused(Bytecode& bytecode) {
  std::vector<bool> needed(bytecode.slot_count);
  const auto is_needed = [&](const Instruction& instruction) {
    return instruction.result == kNoSlot || instruction.destination != kNoSlot || needed[instruction.result];
  };
  const std::vector<InstructionList*> lists = lists_in_order(bytecode);
  for (auto list = lists.rbegin(); list != lists.rend(); ++list) {
    for (auto instruction = (*list)->rbegin(); instruction != (*list)->rend(); ++instruction) {
      if (is_needed(*instruction)) for_each_slot_used(*instruction, [&](Slot slot) { needed[slot] = true; });
    }
    std::erase_if(**list, [&](const Instruction& instruction) { return !is_needed(instruction); });
  }
}

/// For each instruction in order, the slots that die with it. One that a loop reads lives until the loop
/// ends.
std::vector<std::vector<Slot>> find_deaths(Bytecode& bytecode) {
  std::vector<std::size_t> born(bytecode.slot_count);
  std::vector<std::size_t> last_use(bytecode.slot_count);
  std::size_t position = 0;
  bool is_loop = false;
  for (const InstructionList* list : lists_in_order(bytecode)) {
    const std::size_t first = position;
    for (const Instruction& instruction : *list) {
      for_each_slot_used(instruction, [&](Slot slot) {
        last_use[slot] = is_loop && born[slot] < first ? first + list->size() - 1 : position;
      });
      if (instruction.result != kNoSlot) born[instruction.result] = last_use[instruction.result] = position;
      ++position;
    }
    is_loop = !is_loop;
  }
  std::vector<std::vector<Slot>> deaths(position + 1);
  for (Slot slot = 0; slot < bytecode.slot_count; ++slot) deaths[last_use[slot]].push_back(slot);
  return deaths;
}

int64_t register_bytes(const Instruction& instruction, const TileAxes& axes) {
  const bool has_register = instruction.result != kNoSlot && instruction.destination == kNoSlot &&
                            instruction.code != Instruction::Code::View;
  if (!has_register) return 0;
  const Spread spread = instruction.spread;
  const int64_t rows = spread == Spread::ByRow || spread == Spread::Full ? axes.rows : 1;
  const int64_t lanes = spread == Spread::ByLane || spread == Spread::Full ? axes.lanes : 1;
  return rows * lanes * instruction.element_size;
}

void assign_registers(Bytecode& bytecode, ScratchLayout& layout) {
  struct Register {
    std::size_t offset = 0;
    int64_t bytes = 0;
  };
  const std::vector<std::vector<Slot>> deaths = find_deaths(bytecode);
  std::vector<Register> held(bytecode.slot_count);
  std::map<int64_t, std::vector<std::size_t>> free_by_size;
  std::size_t position = 0;
  for (InstructionList* list : lists_in_order(bytecode)) {
    for (Instruction& instruction : *list) {
      if (const int64_t bytes = register_bytes(instruction, bytecode.axes); bytes != 0) {
        std::vector<std::size_t>& free = free_by_size[bytes];
        if (free.empty()) free.push_back(layout.reserve(bytes));
        instruction.register_offset = free.back();
        free.pop_back();
        held[instruction.result] = {instruction.register_offset, bytes};
      }
      for (const Slot slot : deaths[position++]) {
        if (held[slot].bytes != 0) free_by_size[held[slot].bytes].push_back(held[slot].offset);
      }
    }
  }
}

}  // namespace

int64_t Bytecode::cost() const {
  const auto is_wide = [](const Instruction& instruction) {
    return instruction.spread == Spread::Full || instruction.spread == Spread::ByLane;
  };
  int64_t count = 1;
  for (const Stage& stage : stages) {
    count += std::count_if(stage.setup.begin(), stage.setup.end(), is_wide);
    count += std::count_if(stage.loop.begin(), stage.loop.end(), is_wide);
  }
  return count;
}

void finish_bytecode(Bytecode& bytecode) {
  drop_unused(bytecode);
  ScratchLayout layout;
  layout.reserve(bytecode.slot_count * int64_t{sizeof(Tile)});
  bytecode.table_offset = layout.reserve(std::max(bytecode.axes.rows, bytecode.axes.lanes) * 8);
  const std::size_t first_register = layout.size();
  assign_registers(bytecode, layout);
  bytecode.memory_bytes = layout.size();
  bytecode.register_bytes = layout.size() - first_register;
}

}  // namespace ingot::cpu
