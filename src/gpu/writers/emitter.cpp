#include "gpu/writers/emitter.h"

#include <algorithm>
#include <map>
#include <set>

namespace ingot::gpu {

using schedule::Atom;
using schedule::Expr;
using schedule::Store;

Emitter::Emitter(const Context& context, const schedule::Kernel& kernel, Builder& code, Value workgroup)
    : context_(context),
      kernel_(kernel),
      code_(code),
      workgroup_(workgroup),
      stores_only_halves_(std::all_of(kernel.stores.begin(), kernel.stores.end(), [&](const Store& store) {
        return is_half(context.plan.buffers[store.buffer].dtype);
      })) {}

std::optional<Activation> Emitter::as_quick_activation(ExprId id) const {
  return stores_only_halves_ ? as_activation(body_, id) : std::nullopt;
}

schedule::Substitution Emitter::at(Point point, ExprId mask) {
  schedule::Substitution substitution(kernel_.body, body_);
  for (const auto& [variable, value] : point) substitution.bind(variable, value);
  if (mask != kNoExpr) {
    substitution.on_load = [this, mask](const Expr& load) {
      return body_.load(load.buffer, load.dtype, load.index, body_.both(load.operands[0], mask));
    };
    // Nor does an index there count as a fault.
    for (ExprId id = 0; id < kernel_.body.size(); ++id) {
      const Expr& check = kernel_.body[id];
      if (check.kind != Expr::Kind::Checked) continue;
      if (const ExprId copy = substitution(id); body_[copy].kind != Expr::Kind::Checked) continue;
      const ExprId index = body_.apply(ir::ElementOp::Select, mask, substitution(check.operands[0]),
                                       body_.literal(DType::Int64, 0));
      substitution.replace(id, body_.checked(index, check.extent));
    }
  }
  return substitution;
}

Store Emitter::store_at(schedule::Substitution& point, const Store& store, ExprId mask) {
  return {store.buffer, point(store.index), point(store.value), body_.both(point(store.mask), mask)};
}

std::vector<Store> Emitter::stores_at(Point point, ExprId result, ExprId mask) {
  return stores_at(point, {&result, 1}, mask);
}

std::vector<Store> Emitter::stores_at(Point point, std::span<const ExprId> results, ExprId mask) {
  schedule::Substitution substitution = at(point);
  for (ExprId id = 0; id < kernel_.body.size(); ++id) {
    if (kernel_.body[id].kind == Expr::Kind::Result)
      substitution.replace(id, results[kernel_.body[id].extent]);
  }
  std::vector<Store> stores;
  for (const Store& store : kernel_.stores) stores.push_back(store_at(substitution, store, mask));
  return stores;
}

ExprId Emitter::expr_for(DType dtype, Value variable, bool is_early) {
  stand_ins_.push_back({variable, is_early});
  return body_.add({.kind = Expr::Kind::Result, .dtype = dtype, .extent = std::ssize(stand_ins_) - 1});
}

Index Emitter::declare_index(Value value, Size extent) {
  if (is_same(extent, 1)) return 0;
  const Value declared = code_.let("i", code_.convert(Type::Index, value));
  return Index::computed(expr_for(DType::Int64, declared, true), extent);
}

Emitter::Guarded Emitter::clamp(const Index& wanted, Size extent) {
  if (is_always_less(wanted.range().high, extent)) return {wanted};
  const Value position = index(wanted);
  const Value valid = code_.let("valid", position < code_.size(extent));
  const Value clamped = code_.let("i", code_.select(valid, position, 0));
  return {Index::computed(expr_for(DType::Int64, clamped, true), extent), expr_for(DType::Bool, valid, true)};
}

ExprId Emitter::is_inside(const Index& position, schedule::Variable variable) {
  return body_.in_range(position, kernel_.extents[variable]);
}

void Emitter::loop(Size count, const std::function<void(const Index&)>& body) {
  code_.loop(0, code_.size(count), 1,
             [&](Value counter) { body(Index::computed(expr_for(DType::Int64, counter, true), count)); });
}

Emitter::Written& Emitter::written(ExprId id) {
  if (id >= written_.size()) written_.resize(body_.size());
  return written_[id];
}

std::vector<ExprId> Emitter::unwritten(std::span<const ExprId> roots) {
  std::set<ExprId> found;
  std::vector<ExprId> pending(roots.begin(), roots.end());
  while (!pending.empty()) {
    const ExprId id = pending.back();
    pending.pop_back();
    if (id == kNoExpr || is_visible(written(id).value) || !found.insert(id).second) continue;
    if (const std::optional<schedule::Steps> steps = as_steps(body_, id)) {
      pending.insert(pending.end(), {steps->field.load, steps->zero});
    } else if (const std::optional<Activation> activation = as_quick_activation(id)) {
      pending.push_back(activation->argument);
    } else {
      body_[id].for_each_dependency([&](ExprId dependency) { pending.push_back(dependency); });
    }
  }
  return {found.begin(), found.end()};
}

void Emitter::evaluate(std::span<const ExprId> roots) {
  const std::vector<ExprId> exprs = unwritten(roots);
  const std::vector<std::vector<ExprId>> vectors = load_vectors(exprs);
  std::map<ExprId, const std::vector<ExprId>*> vector_of;
  for (const std::vector<ExprId>& lanes : vectors) {
    for (const ExprId lane : lanes) vector_of[lane] = &lanes;
  }
  for (const ExprId id : exprs) {
    const Expr::Kind kind = body_[id].kind;
    if (is_visible(written(id).value)) continue;
    if (kind == Expr::Kind::Load && !is_visible(written(id).loaded)) start_load(*vector_of.at(id));
    const Value result = formula(id);
    const bool needs_no_variable = kind == Expr::Kind::Literal || kind == Expr::Kind::Result;
    written(id).value = {needs_no_variable ? result : code_.let("t", result), code_.current_block()};
  }
}

Value Emitter::value(ExprId id) {
  if (id == kNoExpr) return code_.integer(Type::Bool, 1);
  if (!is_visible(written(id).value)) evaluate(std::array{id});
  return written(id).value.content;
}

std::vector<Value> Emitter::values(std::span<const ExprId> ids) {
  evaluate(ids);
  std::vector<Value> results;
  for (const ExprId id : ids) results.push_back(value(id));
  return results;
}

Value Emitter::literal_of(const Expr& expr) {
  const int64_t integer = expr.literal.to_int();
  if (expr.dtype == DType::Int64 && integer == static_cast<std::int32_t>(integer))
    return code_.convert(Type::Long, code_.size(integer));
  return literal(code_, expr.dtype, expr.literal);
}

Value Emitter::quantized_steps(const schedule::Steps& steps) {
  const schedule::BitField& field = steps.field;
  const Value zero = steps.zero == kNoExpr ? 0 : value(steps.zero);
  // The byte comes from a half of its word, so that it lies within a float's mantissa.
  const auto [words, lane] = written(field.load).loaded.content;
  const Value half = word_of(code_, words, lane / 4) >> lane / 2 % 2 * 16;
  return code_.make(Op::FieldValue,
                    {half, lane % 2 * 8 + field.shift, field.mask(), field.flip, field.offset, zero});
}

/// NVIDIA's compilers take c <= |x| for true if c is a constant of at most 0, which it is not for NaN.
void Emitter::hide_literals(const Expr& comparison, std::span<Value> operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (body_[comparison.operands[i]].kind != Expr::Kind::Literal || operands[i].type() != Type::Float)
      continue;
    const Value nothing = code_.convert(Type::UInt, code_.make(Op::UnknownZero));
    operands[i] = code_.reinterpret(Type::Float, code_.reinterpret(Type::UInt, operands[i]) | nothing);
  }
}

Value Emitter::formula(ExprId id) {
  if (const std::optional<schedule::Steps> steps = as_steps(body_, id)) return quantized_steps(*steps);
  if (const std::optional<Activation> activation = as_quick_activation(id))
    return write_activation(code_, activation->kind, value(activation->argument));
  const Expr expr = body_[id];
  std::vector<Value> operands;
  for (const ExprId operand : expr.operands) {
    if (operand != kNoExpr) operands.push_back(value(operand));
  }
  switch (expr.kind) {
    case Expr::Kind::Literal: return literal_of(expr);
    case Expr::Kind::Position: return code_.convert(Type::Long, index(expr.index));
    case Expr::Kind::InRange: return code_.make(Op::InRange, {index(expr.index), code_.size(expr.extent)});
    case Expr::Kind::Load: {
      const auto [words, lane] = written(id).loaded.content;
      return unpack(code_, expr.dtype, words, lane);
    }
    case Expr::Kind::Apply:
      if (expr.op == ir::ElementOp::Le || expr.op == ir::ElementOp::Lt) hide_literals(expr, operands);
      return apply(code_, expr.op, body_[expr.operands[operands.size() - 1]].dtype, operands);
    case Expr::Kind::Cast: return cast(code_, body_[expr.operands[0]].dtype, expr.dtype, operands[0]);
    case Expr::Kind::Checked:
      return code_.make(Op::CheckedIndex, {code_.make(Op::Faults), operands[0],
                                           code_.convert(Type::Long, code_.size(expr.extent))});
    case Expr::Kind::Reduce:
    case Expr::Kind::Result: break;
  }
  // Kernel writers replace each Reduce and Result by a stand-in.
  return stand_ins_.at(expr.extent).variable;
}

Value Emitter::sum_of_terms(const Index& position) {
  Value sum = 0;
  for (const auto& [atom, factor] : position.terms()) {
    Value term;
    if (atom->kind == Atom::Kind::Computed) {
      term = code_.convert(Type::Index, value(atom->id));
    } else {
      const Value dividend = index(atom->dividend);
      const Value divisor = code_.size(atom->divisor);
      term = atom->kind == Atom::Kind::Quotient ? dividend / divisor : dividend % divisor;
    }
    sum = sum + (is_same(factor, 1) ? term : term * code_.size(factor));
  }
  return sum;
}

Value Emitter::index(const Index& position) {
  if (position.is_constant()) return code_.size(position.constant());
  const schedule::Range range = position.range();
  if (std::max(-range.low.lowest(), range.high.highest()) >= int64_t{1} << 30) code_.widen_indices();

  const Index terms = position - position.constant();
  const ExprId id = body_.position(terms);
  if (!is_visible(written(id).index)) {
    const Value sum = code_.let("i", sum_of_terms(terms));
    written(id).index = {sum, code_.current_block()};
  }
  const Value sum = written(id).index.content;
  return is_same(position.constant(), 0) ? sum : sum + code_.size(position.constant());
}

std::vector<ExprId> roots_of(std::span<const Store> stores) {
  return schedule::Kernel{.stores = {stores.begin(), stores.end()}}.store_roots();
}

}  // namespace ingot::gpu
