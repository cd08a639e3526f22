#include "devices/cpu/vm/builder.h"

#include <algorithm>

#include "devices/cpu/scalar_ops.h"
#include "devices/cpu/vm/functions.h"

namespace ingot::cpu {

using ir::ElementOp;
using schedule::Atom;
using schedule::Expr;
using schedule::ExprId;
using schedule::Index;
using schedule::kNoExpr;
using Code = Instruction::Code;

namespace {

std::uint8_t element_bytes(DType dtype) { return static_cast<std::uint8_t>(size_of(dtype)); }

/// Whether the result may lie outside the range of the operands' narrow integer type.
bool may_overflow(ElementOp op) {
  switch (op) {
    case ElementOp::Neg:
    case ElementOp::Abs:
    case ElementOp::Not:
    case ElementOp::Add:
    case ElementOp::Sub:
    case ElementOp::Mul:
    case ElementOp::Div:
    case ElementOp::ShiftLeft: return true;
    default: return false;
  }
}

bool is_viewable(const Address& address, Spread spread) {
  return address.is_affine() && (address.lane_stride == 1 || spread == Spread::Uniform);
}

}  // namespace

Builder::Builder(const schedule::Body& body, const TileAxes& axes, const Simd& simd)
    : body_(body),
      axes_(axes),
      simd_(simd),
      chains_(body, axes, simd),
      values_(2, {.variables = tile_bits()}),
      slot_of_expr_(body.size(), kNoSlot),
      accumulator_of_expr_(body.size(), kNoSlot) {}

void Builder::begin_stage(std::uint32_t loop_variables) {
  const auto expires = [&](Slot slot) {
    return slot != kNoSlot && (values_[slot].variables & loop_variables_) != 0;
  };
  std::replace_if(slot_of_expr_.begin(), slot_of_expr_.end(), expires, kNoSlot);
  std::erase_if(slot_of_atom_, [&](const auto& entry) { return expires(entry.second); });
  loop_variables_ = loop_variables;
  bytecode_.stages.emplace_back();
  for (Instruction& fold : std::exchange(late_folds_, {}))
    append(std::move(fold), tile_bits(), &bytecode_.stages.back().setup);
}

void Builder::accumulate(ExprId reduction, std::uint32_t column_variables, bool folds_late) {
  const Expr& expr = body_[reduction];
  const DType working = working_type(expr.dtype);
  const ir::ReduceOp op = reduction_for(expr.reduction, expr.dtype);
  const std::uint32_t folded = tile_bits() & column_variables;
  const FoldAxis axis = (folded & bit_of(axes_.lane)) != 0 ? FoldAxis::Lanes : FoldAxis::Rows;
  const Slot total = accumulator_of_expr_[reduction] = start_total(op, expr.dtype, tile_bits() & ~folded);
  const Expr& term = body_[expr.operands[0]];
  const bool is_dot = op == ir::ReduceOp::Sum && working == DType::Float32 &&
                      term.kind == Expr::Kind::Apply && term.op == ElementOp::Mul;
  const Slot first = value(is_dot ? term.operands[0] : expr.operands[0]);
  const Slot second = is_dot ? value(term.operands[1]) : kNoSlot;

  Instruction fold{.code = Code::Fold,
                   .element_size = element_bytes(working),
                   .destination = total,
                   .function = fold_function(simd_, op, working, axis)};
  if (folded != 0 && !folds_late) {
    fold.operands[0] = with_lanes(first, tile_bits());
    if (is_dot) make_dot(fold, with_lanes(second, tile_bits()), axis);
    return append(std::move(fold), tile_bits(), &bytecode_.stages.back().loop);
  }
  const Slot running = folded == 0 ? total : start_total(op, expr.dtype, tile_bits());
  append({.element_size = element_bytes(working),
          .operands = is_dot ? Operands{first, second, running} : Operands{running, first, kNoSlot},
          .destination = running,
          .function =
              is_dot ? simd_.multiply_add : element_function(simd_, ir::combiner_of(op, working), working)},
         tile_bits(), &bytecode_.stages.back().loop);
  fold.operands[0] = running;
  if (folded != 0) late_folds_.push_back(std::move(fold));
}

Slot Builder::start_total(ir::ReduceOp op, DType dtype, std::uint32_t variables) {
  const std::uint8_t size = element_bytes(working_type(dtype));
  const Slot identity = literal(dtype, ir::identity_of(op, dtype));
  const Slot total = new_slot({.element_size = size});
  append({.element_size = size,
          .operands = {identity, kNoSlot, kNoSlot},
          .result = total,
          .function = copy_function(size)},
         variables, &bytecode_.stages.back().setup);
  return total;
}

void Builder::make_dot(Instruction& fold, Slot other, FoldAxis axis) {
  Slot matrix = fold.operands[0];
  // The matrix goes first, where it is prefetched and may stay in half precision.
  if ((values_[other].variables & ~values_[matrix].variables) != 0) std::swap(matrix, other);
  const Value& known = values_[matrix];
  const bool is_stored_half =
      axis == FoldAxis::Lanes && known.stored != kNoSlot && is_half(known.stored_dtype);
  fold.function = is_stored_half ? simd_.half_dot(known.stored_dtype) : simd_.float_dot(axis);
  fold.operands = {is_stored_half ? known.stored : matrix, other, kNoSlot};
}

void Builder::fold_window(ExprId reduction, std::shared_ptr<const Window> window) {
  accumulator_of_expr_[reduction] = emit({.code = Code::Window, .window = std::move(window)}, tile_bits());
}

Slot Builder::take_from_caller(ExprId reduction) {
  return accumulator_of_expr_[reduction] = new_slot({.variables = bit_of(axes_.lane)});
}

void Builder::store(const schedule::Store& store) {
  const DType dtype = body_[store.value].dtype;
  const LinearIndex index = linear_index(store.index);
  Instruction access{.element_size = element_bytes(dtype),
                     .function = size_of(dtype) == 4 ? simd_.transpose : nullptr,
                     .buffer = store.buffer};
  access.address = address_for(index, index.variables);
  Slot memory = kNoSlot;
  if (store.mask == kNoExpr && is_viewable(access.address, spread_of(index.variables))) {
    access.code = Code::View;
    memory = emit(access, index.variables);
  }
  const Slot source = to_stored(value(store.value), dtype);
  if (memory != kNoSlot && (values_[source].variables & tile_bits() & ~index.variables) == 0) {
    return place(source, memory, source > memory);
  }
  const Slot mask = value(store.mask);
  const std::uint32_t variables =
      index.variables | values_[source].variables | (mask == kNoSlot ? 0 : values_[mask].variables);
  access.code = Code::Put;
  access.address = address_for(index, variables);
  access.operands = {mask, with_lanes(source, variables), kNoSlot};
  append(std::move(access), variables);
}

void Builder::output(ExprId id) {
  const auto first_new = static_cast<Slot>(values_.size());
  const Slot source = value(id);
  values_[kOutputSlot] = {.variables = tile_bits() | loop_variables_,
                          .element_size = values_[source].element_size};
  place(source, kOutputSlot, source >= first_new);
}

Bytecode Builder::finish() {
  bytecode_.axes = axes_;
  bytecode_.slot_count = static_cast<Slot>(values_.size());
  finish_bytecode(bytecode_);
  return std::move(bytecode_);
}

Slot Builder::value(ExprId id) {
  if (id == kNoExpr) return kNoSlot;
  if (slot_of_expr_[id] == kNoSlot) slot_of_expr_[id] = compile(id);
  return slot_of_expr_[id];
}

Slot Builder::compile(ExprId id) {
  const Expr& expr = body_[id];
  switch (expr.kind) {
    case Expr::Kind::Literal: return literal(expr.dtype, expr.literal);
    case Expr::Kind::Position: return index_instruction(Code::Position, expr.index, 0);
    case Expr::Kind::InRange: return index_instruction(Code::InRange, expr.index, expr.extent);
    case Expr::Kind::Load: return load(expr);
    case Expr::Kind::Apply:
    case Expr::Kind::Cast:
      if (const std::optional<Chain> chain = chains_.find(id)) return apply(*chain, expr.dtype);
      if (expr.kind == Expr::Kind::Apply) return apply(expr);
      return cast(value(expr.operands[0]), body_[expr.operands[0]].dtype, expr.dtype);
    case Expr::Kind::Checked:
      return emit({.code = Code::Check,
                   .element_size = 8,
                   .operands = {value(expr.operands[0]), kNoSlot, kNoSlot},
                   .extent = expr.extent});
    case Expr::Kind::Reduce:
      return is_float(expr.dtype) ? accumulator_of_expr_[id] : limit_to(accumulator_of_expr_[id], expr.dtype);
    default:
      values_[kResultSlot].element_size = element_bytes(working_type(expr.dtype));
      return is_float(expr.dtype) ? kResultSlot : limit_to(kResultSlot, expr.dtype);
  }
}

Slot Builder::literal(DType dtype, Scalar number) {
  int64_t bits = 0;
  number.store(working_type(dtype), &bits);
  const Slot slot = new_slot({.element_size = element_bytes(working_type(dtype))});
  bytecode_.literals.emplace_back(slot, bits);
  return slot;
}

Slot Builder::load(const Expr& expr) {
  const Slot mask = value(expr.operands[0]);
  const LinearIndex index = linear_index(expr.index);
  const std::uint32_t variables = index.variables | (mask == kNoSlot ? 0 : values_[mask].variables);
  Instruction access{.code = Code::Fetch,
                     .element_size = element_bytes(expr.dtype),
                     .operands = {mask, kNoSlot, kNoSlot},
                     .function = size_of(expr.dtype) == 4 ? simd_.transpose : nullptr,
                     .buffer = expr.buffer,
                     .address = address_for(index, variables)};
  if (mask == kNoSlot && is_viewable(access.address, spread_of(variables))) access.code = Code::View;
  return from_stored(emit(std::move(access), variables), expr.dtype);
}

Slot Builder::apply(const Expr& expr) {
  Operands operands{value(expr.operands[0]), value(expr.operands[1]), value(expr.operands[2])};
  const DType working = working_type(body_[expr.operands[ir::arity(expr.op) - 1]].dtype);
  ElementOp op = expr.op;
  if (op == ElementOp::Not && expr.dtype == DType::Bool) {
    op = ElementOp::Xor;
    operands[1] = literal(DType::Bool, true);
  }
  const Slot result =
      compute(element_function(simd_, op, working), size_of(working_type(expr.dtype)), operands);
  return !is_float(expr.dtype) && may_overflow(op) ? limit_to(result, expr.dtype) : result;
}

Slot Builder::apply(const Chain& chain, DType dtype) {
  Operands operands{value(chain.source), kNoSlot, kNoSlot};
  if (chain.reads_bytes) operands[0] = to_stored(operands[0], body_[chain.source].dtype);
  if (chain.scales) {
    operands[1] = chain.factor == kNoExpr ? literal(DType::Float32, 1.0) : value(chain.factor);
    operands[2] = chain.offset == kNoExpr ? literal(DType::Float32, -0.0) : value(chain.offset);
    operands[0] = with_lanes(operands[0], values_[operands[0]].variables | values_[operands[1]].variables |
                                              values_[operands[2]].variables);
  }
  const Slot result = emit({.element_size = element_bytes(chain.writes_bytes ? dtype : DType::Float32),
                            .constants = chain.constants,
                            .operands = operands,
                            .function = chain.function});
  return chain.writes_bytes ? from_stored(result, dtype) : result;
}

Slot Builder::cast(Slot source, DType from, DType to) {
  const DType working = working_type(from);
  if (to == DType::Bool) {
    return compute(element_function(simd_, ElementOp::Ne, working), 4, {source, literal(from, 0), kNoSlot});
  }
  const Slot converted = convert(source, working, working_type(to));
  return from == DType::Bool ? converted : limit_to(converted, to);
}

Slot Builder::convert(Slot source, DType from, DType to) {
  return from == to ? source : compute(conversion(simd_, from, to), size_of(to), {source, kNoSlot, kNoSlot});
}

Slot Builder::to_stored(Slot source, DType dtype) {
  const Value& known = values_[source];
  if (known.stored != kNoSlot && known.stored_dtype == dtype && dtype != DType::Bool) return known.stored;
  return convert(source, working_type(dtype), dtype);
}

Slot Builder::from_stored(Slot stored, DType dtype) {
  const Slot slot = convert(stored, dtype, working_type(dtype));
  if (slot != stored) {
    values_[slot].stored = stored;
    values_[slot].stored_dtype = dtype;
  }
  return slot;
}

Builder::LinearIndex Builder::linear_index(const Index& index) {
  LinearIndex linear{.constant = index.constant()};
  for (const Index::Term& term : index.terms()) {
    if (term.atom->kind == Atom::Kind::Variable) {
      linear.variable_terms.push_back({term.atom->id, term.factor});
      linear.variables |= bit_of(term.atom->id);
    } else {
      const Slot slot = atom_value(term.atom);
      linear.slot_terms.push_back({slot, term.factor});
      linear.variables |= values_[slot].variables;
    }
  }
  return linear;
}

Slot Builder::atom_value(const std::shared_ptr<const Atom>& atom) {
  if (atom->kind == Atom::Kind::Computed) return value(atom->id);
  Index key = Index::of({atom, 1});
  for (const auto& [known, slot] : slot_of_atom_) {
    if (known == key) return slot;
  }
  const Code code = atom->kind == Atom::Kind::Quotient ? Code::Quotient : Code::Remainder;
  const Slot slot = index_instruction(code, atom->dividend, atom->divisor);
  slot_of_atom_.emplace_back(std::move(key), slot);
  return slot;
}

Address Builder::address_for(const LinearIndex& index, std::uint32_t variables) const {
  const std::uint32_t lane_bit = inner_bit(variables);
  const std::uint32_t row_bit = spread_of(variables) == Spread::Full ? bit_of(axes_.row) : 0;
  Address address{.constant = index.constant, .variables = index.variable_terms};
  for (const Address::Term& term : index.variable_terms) {
    if (bit_of(term.source) == lane_bit) address.lane_stride = term.factor;
    if (bit_of(term.source) == row_bit) address.row_stride = term.factor;
  }
  for (const Address::Term& term : index.slot_terms) {
    const bool by_row = (values_[term.source].variables & row_bit) != 0;
    if ((values_[term.source].variables & lane_bit) != 0) {
      (by_row ? address.by_element : address.by_lane).push_back(term);
    } else {
      (by_row ? address.by_row : address.uniform).push_back(term);
    }
  }
  return address;
}

Slot Builder::index_instruction(Code code, const Index& index, int64_t extent) {
  const LinearIndex linear = linear_index(index);
  return emit({.code = code,
               .element_size = element_bytes(code == Code::InRange ? DType::Int32 : DType::Int64),
               .extent = extent,
               .address = address_for(linear, linear.variables)},
              linear.variables);
}

Spread Builder::spread_of(std::uint32_t variables) const {
  const bool by_row = (variables & bit_of(axes_.row)) != 0;
  if ((variables & bit_of(axes_.lane)) != 0) return by_row ? Spread::Full : Spread::ByLane;
  return by_row ? Spread::ByRow : Spread::Uniform;
}

std::uint32_t Builder::inner_bit(std::uint32_t variables) const {
  const std::uint32_t lane_bit = variables & bit_of(axes_.lane);
  return lane_bit != 0 ? lane_bit : variables & bit_of(axes_.row);
}

std::vector<Instruction>& Builder::list_for(std::uint32_t variables) {
  Stage& stage = bytecode_.stages.back();
  return (variables & loop_variables_) != 0 ? stage.loop : stage.setup;
}

Slot Builder::new_slot(Value value) {
  values_.push_back(value);
  return static_cast<Slot>(values_.size()) - 1;
}

void Builder::append(Instruction instruction, std::uint32_t variables, std::vector<Instruction>* list) {
  for (const Slot operand : instruction.operands) {
    if (operand != kNoSlot) variables |= values_[operand].variables;
  }
  instruction.spread = spread_of(variables);
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    if (instruction.operands[i] == kNoSlot) continue;
    const Value& operand = values_[instruction.operands[i]];
    instruction.operand_sizes[i] = operand.element_size;
    if ((inner_bit(variables) & ~operand.variables) != 0) instruction.broadcast |= 1U << i;
  }
  if (instruction.result != kNoSlot) values_[instruction.result].variables = variables;
  (list != nullptr ? *list : list_for(variables)).push_back(std::move(instruction));
}

Slot Builder::emit(Instruction instruction, std::uint32_t variables) {
  const Slot result = instruction.result = new_slot({.element_size = instruction.element_size});
  append(std::move(instruction), variables);
  return result;
}

Slot Builder::compute(TileFunction function, std::size_t element_size, const Operands& operands,
                      std::uint32_t variables) {
  return emit(
      {.element_size = static_cast<std::uint8_t>(element_size), .operands = operands, .function = function},
      variables);
}

Slot Builder::with_lanes(Slot source, std::uint32_t variables) {
  const Value known = values_[source];
  if ((inner_bit(variables) & ~known.variables) == 0) return source;
  return compute(copy_function(known.element_size), known.element_size, {source, kNoSlot, kNoSlot},
                 inner_bit(variables));
}

void Builder::place(Slot source, Slot destination, bool is_new) {
  const Value known = values_[source];
  const std::uint32_t variables = values_[destination].variables | known.variables;
  std::vector<Instruction>& list = list_for(variables);
  if (is_new && spread_of(known.variables) == spread_of(variables)) {
    const auto producer = std::find_if(list.rbegin(), list.rend(), [&](const Instruction& instruction) {
      return instruction.result == source;
    });
    if (producer != list.rend() && producer->code != Code::View) {
      producer->destination = destination;
      return;
    }
  }
  append({.element_size = known.element_size,
          .operands = {source, kNoSlot, kNoSlot},
          .destination = destination,
          .function = copy_function(known.element_size)},
         variables);
}

}  // namespace ingot::cpu
