#pragma once

#include <functional>

#include "gpu/writers/emitter.h"

namespace ingot::gpu {

/// The stores of results that a thread holds in its registers, as runs of adjacent columns.
class RegisterEpilogue {
 public:
  /// Each run is `length` long, a power of two up to 8, and starts at a multiple of that.
  RegisterEpilogue(Emitter& emitter, Index batch, int length);

  /// The results of the run in one of a round's rows.
  using Reader = std::function<std::vector<Value>(int row)>;
  /// Adds a round: the run from `column` on, in each of `rows`.
  void add(std::span<const Emitter::Guarded> rows, const Index& column, Reader reader);
  /// Starts what the first rounds read, in about this many registers.
  void start_loads(int registers);
  /// Later rounds start their loads as the results make room.
  void write();

 private:
  struct Round {
    Reader reader;
    /// For each row.
    std::vector<std::vector<Value>> results;
    std::vector<schedule::Store> stores;
  };
  int registers_of(const Round& round) const;

  Emitter& emitter_;
  Index batch_;
  int length_;
  std::vector<Round> rounds_;
  std::size_t started_ = 0;
  int spare_registers_ = 0;
};

}  // namespace ingot::gpu
