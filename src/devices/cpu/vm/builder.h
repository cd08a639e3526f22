#pragma once

#include <vector>

#include "devices/cpu/vm/bytecode.h"
#include "devices/cpu/vm/chains.h"
#include "schedule/plan.h"

namespace ingot::cpu {

constexpr std::uint32_t bit_of(int variable) { return 1U << variable; }

/// Compiles expressions of a body into a Bytecode.
class Builder {
 public:
  Builder(const schedule::Body& body, const TileAxes& axes, const Simd& simd);

  /// What depends on `loop_variables` goes into the stage's loop, and is computed again by later stages.
  void begin_stage(std::uint32_t loop_variables = 0);
  /// Folds a Reduce over `column_variables` in this stage's loop. Later stages may use its value.
  /// With `folds_late`, for trips whose tiles are all alike, the tile itself is folded only once, after them.
  void accumulate(schedule::ExprId reduction, std::uint32_t column_variables, bool folds_late);
  /// Instead, has the window compute the Reduce at once.
  void fold_window(schedule::ExprId reduction, std::shared_ptr<const Window> window);
  /// Or takes its value from the tile that the caller puts into the returned slot.
  Slot take_from_caller(schedule::ExprId reduction);
  void store(const schedule::Store& store);
  /// Writes every element of the tile to kOutputSlot, in the working type.
  void output(schedule::ExprId id);
  Bytecode finish();

 private:
  struct Value {
    std::uint32_t variables = 0;
    std::uint8_t element_size = 4;
    /// The same value as `stored_dtype` holds it in memory, if that is at hand.
    Slot stored = kNoSlot;
    DType stored_dtype = DType::Float32;
  };
  /// An index whose atoms are variables and slots.
  struct LinearIndex {
    int64_t constant = 0;
    std::vector<Address::Term> variable_terms;
    std::vector<Address::Term> slot_terms;
    std::uint32_t variables = 0;
  };
  using Operands = std::array<Slot, 3>;

  Slot value(schedule::ExprId id);
  Slot compile(schedule::ExprId id);
  Slot literal(DType dtype, Scalar number);
  Slot load(const schedule::Expr& expr);
  Slot apply(const schedule::Expr& expr);
  Slot apply(const Chain& chain, DType dtype);
  Slot cast(Slot source, DType from, DType to);
  Slot convert(Slot source, DType from, DType to);
  Slot to_stored(Slot source, DType dtype);
  Slot from_stored(Slot stored, DType dtype);
  /// Rounds or wraps a value of the working type.
  Slot limit_to(Slot source, DType dtype) { return from_stored(to_stored(source, dtype), dtype); }

  Slot start_total(ir::ReduceOp op, DType dtype, std::uint32_t variables);
  /// Makes a sum of one operand the sum of its products with `other`.
  void make_dot(Instruction& fold, Slot other, FoldAxis axis);

  LinearIndex linear_index(const schedule::Index& index);
  Slot atom_value(const std::shared_ptr<const schedule::Atom>& atom);
  Address address_for(const LinearIndex& index, std::uint32_t variables) const;
  Slot index_instruction(Instruction::Code code, const schedule::Index& index, int64_t extent);

  Spread spread_of(std::uint32_t variables) const;
  /// The variable that the lanes of an instruction run along, as a bit; 0 for a uniform one.
  std::uint32_t inner_bit(std::uint32_t variables) const;
  std::uint32_t tile_bits() const { return bit_of(axes_.row) | bit_of(axes_.lane); }
  std::vector<Instruction>& list_for(std::uint32_t variables);

  Slot new_slot(Value value);
  /// Completes the instruction's description of its operands; it varies with them and with `variables`.
  void append(Instruction instruction, std::uint32_t variables, std::vector<Instruction>* list = nullptr);
  Slot emit(Instruction instruction, std::uint32_t variables = 0);
  Slot compute(TileFunction function, std::size_t element_size, const Operands& operands,
               std::uint32_t variables = 0);
  /// `source`, repeated if it has no element for each lane of an instruction over `variables`.
  Slot with_lanes(Slot source, std::uint32_t variables);
  /// Has `source` computed straight into `destination` if it can, and else copies it there.
  void place(Slot source, Slot destination, bool is_new);

  const schedule::Body& body_;
  const TileAxes axes_;
  const Simd& simd_;
  const ChainFinder chains_;
  Bytecode bytecode_;
  std::uint32_t loop_variables_ = 0;
  std::vector<Value> values_;
  std::vector<Slot> slot_of_expr_;
  std::vector<Slot> accumulator_of_expr_;
  std::vector<Instruction> late_folds_;
  std::vector<std::pair<schedule::Index, Slot>> slot_of_atom_;
};

}  // namespace ingot::cpu
