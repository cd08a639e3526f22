#pragma once

#include <functional>

#include "gpu/writers/variants.h"

// What the ways to sort in shared memory have in common.
namespace ingot::gpu {

/// The length of a Sort's rows, filled up to a power of two.
int padded_length(const schedule::Kernel& kernel);

/// Keeps the threads' stretches of neighbours on different banks.
inline Value spread_over_banks(Value slot) { return slot + slot / 32; }

/// A workgroup's row, or a few short ones, with a slot for each element.
class SortTile {
 public:
  /// The fewest slots of a workgroup.
  static constexpr int kLeastSlots = 128;

  SortTile(Emitter& emitter, int threads);

  int length() const { return length_; }
  int slots() const { return slots_; }
  Size workgroups() const { return workgroups_; }
  /// Shared arrays with room for the slots, spread or not.
  Value orders() const { return orders_; }
  Value columns() const { return columns_; }

  /// Gives each slot's order to `take`. A slot that only fills the tile up has the highest.
  void load(const std::function<void(Value slot, Value order, Value exists)>& take);
  struct Element {
    Value column;
    Value order;
  };
  /// Does the kernel's stores, for the element that was sorted to each slot.
  void store(const std::function<Element(Value slot)>& element_at);

 private:
  void for_slots(const std::function<void(Value, const Index&, const Index&, ExprId)>& visit);
  Value order_of(Value key);
  Value highest_order();

  Emitter& emitter_;
  Builder& code_;
  const schedule::Kernel& kernel_;
  DType key_dtype_;
  int threads_;
  int length_;
  int slots_;
  Size workgroups_;
  Value orders_;
  Value columns_;
};

}  // namespace ingot::gpu
