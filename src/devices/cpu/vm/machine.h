#pragma once

#include <atomic>
#include <span>

#include "devices/cpu/vm/bytecode.h"

namespace ingot::cpu {

struct PackedWeights;

/// What the threads that run one kernel share.
struct LaunchState {
  /// The address of each of Plan::buffers.
  std::span<std::byte* const> buffers;
  /// The weights of the kernel's products, if they were packed beforehand.
  std::span<const std::shared_ptr<const PackedWeights>> packed;
  /// What the kernel prepares for all of its tasks; null if there is no such thing.
  std::byte* shared = nullptr;
  /// The first index that was found out of range, and its limit.
  std::atomic<bool> has_fault = false;
  int64_t faulty_index = 0;
  int64_t faulty_extent = 0;
};

/// One thread's state while it runs bytecode.
class Machine {
 public:
  /// `memory` has Bytecode::memory_bytes.
  Machine(const Bytecode& bytecode, LaunchState& launch, std::byte* memory);

  /// Gives a variable its value. An axis of the tile also takes the `count` - 1 values after it.
  void set(int variable, int64_t value, int64_t count = 1) {
    values_[variable] = value;
    counts_[variable] = count;
  }
  int64_t get(int variable) const { return values_[variable]; }
  Tile& tile(Slot slot) { return tiles_[slot]; }
  void run(const std::vector<Instruction>& instructions);

 private:
  void execute(const Instruction& instruction, TileOperands& tiles);
  int64_t base_of(const Address& address) const;
  void check(const TileOperands& tiles, int64_t extent);

  const Bytecode& bytecode_;
  LaunchState& launch_;
  std::byte* memory_;
  Tile* tiles_;
  std::array<int64_t, kAxisCount> values_{};
  std::array<int64_t, kAxisCount> counts_{};
};

}  // namespace ingot::cpu
