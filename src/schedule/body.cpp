#include "schedule/body.h"

#include <cstdlib>
#include <numeric>

#include "core/digest.h"

namespace ingot::schedule {
namespace {

using ir::ElementOp;

/// Literals of half precision keep float32's, like every other value in a kernel.
DType held_as(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

/// The expression as an index, if it is one and is small enough that index arithmetic cannot overflow.
std::optional<Index> as_small_index(const Expr& expr) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  const bool is_literal = expr.kind == Expr::Kind::Literal && expr.dtype == DType::Int64;
  if (!is_literal && expr.kind != Expr::Kind::Position) return std::nullopt;
  Index index = is_literal ? Index(expr.literal.to_int()) : expr.index;
  if (index.range().low.lowest() < -kLimit || index.range().high.highest() > kLimit) return std::nullopt;
  return index;
}

bool is_never_negative(Size size) { return is_always_less(-1, size); }

/// Keeps arithmetic on positions in index form, where gathers and masks can see through it.
ExprId fold_positions(Body& body, ElementOp op, const Index& a, const Index& b) {
  const bool divides = b.is_constant() && is_always_less(0, b.constant()) && is_never_negative(a.range().low);
  switch (op) {
    case ElementOp::Add: return body.position(a + b);
    case ElementOp::Sub: return body.position(a - b);
    case ElementOp::Mul:
      if (a.is_constant()) return body.position(b * a.constant());
      return b.is_constant() ? body.position(a * b.constant()) : kNoExpr;
    case ElementOp::Div: return divides ? body.position(a / b.constant()) : kNoExpr;
    case ElementOp::Rem: return divides ? body.position(a % b.constant()) : kNoExpr;
    case ElementOp::Lt:
    case ElementOp::Le: {
      const Range gap = (b - a - (op == ElementOp::Lt ? 1 : 0)).range();
      if (is_never_negative(gap.low)) return body.literal(DType::Bool, true);
      return is_always_less(gap.high, 0) ? body.literal(DType::Bool, false) : kNoExpr;
    }
    default: return kNoExpr;
  }
}

ExprId fold_apply(Body& body, const Expr& expr) {
  const auto [first, second, third] = expr.operands;
  const auto is_literal = [&](ExprId id) { return body[id].kind == Expr::Kind::Literal; };
  if (expr.op == ElementOp::Select) {
    if (is_literal(first)) return body[first].literal.to_bool() ? second : third;
    return second == third ? second : kNoExpr;
  }
  if (is_literal(first) && (second == kNoExpr || is_literal(second))) {
    const std::array values{body[first].literal, body[second == kNoExpr ? first : second].literal};
    const std::span operands(values.data(), ir::arity(expr.op));
    return body.literal(expr.dtype, ir::evaluate(expr.op, held_as(body[first].dtype), operands));
  }
  if (second == kNoExpr) return kNoExpr;
  if (expr.op == ElementOp::And && expr.dtype == DType::Bool) {
    if (is_literal(first)) return body[first].literal.to_bool() ? second : first;
    if (is_literal(second)) return body[second].literal.to_bool() ? first : second;
  }
  if (expr.op == ElementOp::Eq && first == second && !is_float(body[first].dtype)) {
    return body.literal(DType::Bool, true);
  }
  const auto a = as_small_index(body[first]);
  const auto b = as_small_index(body[second]);
  return a && b ? fold_positions(body, expr.op, *a, *b) : kNoExpr;
}

bool lies_within(const Range& range, Size extent) {
  return is_never_negative(range.low) && is_always_less(range.high, extent);
}

ExprId fold_in_range(Body& body, Expr& expr) {
  const Range range = expr.index.range();
  if (lies_within(range, expr.extent)) return body.literal(DType::Bool, true);
  if (is_always_less(range.high, 0) || is_always_less(expr.extent - 1, range.low))
    return body.literal(DType::Bool, false);
  // Dividing out a common factor gives the lanes of a vector one mask.
  const int64_t factor = std::gcd(expr.index.common_factor(), expr.extent.granule());
  expr.index = expr.index / factor;
  expr.extent /= factor;
  return kNoExpr;
}

/// An existing or simpler expression with the same value, or kNoExpr after putting `expr` in normal form.
ExprId fold(Body& body, Expr& expr) {
  const ExprId first = expr.operands[0];
  const bool first_is_literal = first != kNoExpr && body[first].kind == Expr::Kind::Literal;
  switch (expr.kind) {
    case Expr::Kind::Position:
      if (!expr.index.is_constant() || !expr.index.constant().is_constant()) return kNoExpr;
      return body.literal(DType::Int64, expr.index.constant().traced());
    case Expr::Kind::InRange: return fold_in_range(body, expr);
    case Expr::Kind::Load:
      if (!first_is_literal) return kNoExpr;
      if (!body[first].literal.to_bool()) return body.literal(expr.dtype, 0);
      expr.operands[0] = kNoExpr;
      return kNoExpr;
    case Expr::Kind::Apply: return fold_apply(body, expr);
    case Expr::Kind::Cast:
      if (first_is_literal) return body.literal(expr.dtype, body[first].literal.cast(expr.dtype));
      return body[first].dtype == expr.dtype && !is_half(expr.dtype) ? first : kNoExpr;
    case Expr::Kind::Checked: {
      const auto index = as_small_index(body[first]);
      return index && lies_within(index->range(), expr.extent) ? first : kNoExpr;
    }
    default: return kNoExpr;
  }
}

std::size_t hash_of(const Expr& expr) {
  std::size_t hash =
      hash_combine(expr.index.hash(), static_cast<int>(expr.kind) << 8 | static_cast<int>(expr.op));
  for (const ExprId operand : expr.operands) hash = hash_combine(hash, operand);
  return hash_combine(hash_combine(hash_combine(hash, expr.literal.bits()), expr.extent.hash()), expr.buffer);
}

}  // namespace

void Expr::for_each_dependency(const std::function<void(ExprId)>& visit) const {
  for (const ExprId operand : operands) {
    if (operand != kNoExpr) visit(operand);
  }
  index.for_each_atom([&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Computed) visit(atom.id);
  });
}

std::uint32_t Body::variables(const Index& index) const {
  std::uint32_t mask = index.variables();
  index.for_each_atom([&](const Atom& atom) {
    if (atom.kind == Atom::Kind::Computed) mask |= variables_[atom.id];
  });
  return mask;
}

std::vector<bool> Body::reachable(const std::vector<ExprId>& roots) const {
  std::vector<bool> marked(exprs_.size());
  for (const ExprId root : roots) {
    if (root != kNoExpr) marked[root] = true;
  }
  for (ExprId id = size(); id-- > 0;) {
    if (marked[id]) exprs_[id].for_each_dependency([&](ExprId dependency) { marked[dependency] = true; });
  }
  return marked;
}

ExprId Body::add(Expr expr) {
  const ExprId folded = fold(*this, expr);
  return folded != kNoExpr ? folded : intern(std::move(expr));
}

ExprId Body::intern(Expr expr) {
  const std::size_t hash = hash_of(expr);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (exprs_[entry->second] == expr) return entry->second;
  }
  std::uint32_t mask = expr.index.variables();
  expr.for_each_dependency([&](ExprId dependency) { mask |= variables_[dependency]; });
  if (expr.kind == Expr::Kind::Reduce) mask &= ~(1U << kColumn);
  if (expr.kind == Expr::Kind::Result) mask = 1U << kBatch | 1U << kRow | 1U << kColumn;
  by_hash_.emplace(hash, size());
  exprs_.push_back(std::move(expr));
  variables_.push_back(mask);
  return size() - 1;
}

ExprId Body::literal(DType dtype, Scalar value) {
  return add({.kind = Expr::Kind::Literal, .dtype = dtype, .literal = value.cast(held_as(dtype))});
}

ExprId Body::position(Index index) {
  return add({.kind = Expr::Kind::Position, .dtype = DType::Int64, .index = std::move(index)});
}

ExprId Body::in_range(Index index, Size extent) {
  return add(
      {.kind = Expr::Kind::InRange, .dtype = DType::Bool, .index = std::move(index), .extent = extent});
}

ExprId Body::load(BufferId buffer, DType dtype, Index index, ExprId mask) {
  return add({.kind = Expr::Kind::Load,
              .dtype = dtype,
              .operands = {mask, kNoExpr, kNoExpr},
              .index = std::move(index),
              .buffer = buffer});
}

ExprId Body::apply(ElementOp op, ExprId first, ExprId second, ExprId third) {
  const DType dtype =
      ir::is_comparison(op) ? DType::Bool : exprs_[op == ElementOp::Select ? second : first].dtype;
  return add({.kind = Expr::Kind::Apply, .dtype = dtype, .op = op, .operands = {first, second, third}});
}

ExprId Body::cast(ExprId value, DType dtype) {
  return add({.kind = Expr::Kind::Cast, .dtype = dtype, .operands = {value, kNoExpr, kNoExpr}});
}

ExprId Body::checked(ExprId value, Size extent) {
  return add({.kind = Expr::Kind::Checked,
              .dtype = DType::Int64,
              .operands = {value, kNoExpr, kNoExpr},
              .extent = extent});
}

ExprId Body::reduce(ir::ReduceOp op, ExprId value) {
  return add({.kind = Expr::Kind::Reduce,
              .dtype = exprs_[value].dtype,
              .reduction = op,
              .operands = {value, kNoExpr, kNoExpr}});
}

ExprId Body::result(DType dtype, ResultPart part) {
  return add({.kind = Expr::Kind::Result, .dtype = dtype, .extent = int{part}});
}

ExprId Body::both(ExprId first, ExprId second) {
  if (first == kNoExpr || second == kNoExpr) return first == kNoExpr ? second : first;
  return apply(ElementOp::And, first, second);
}

Substitution::Substitution(const Body& source, Body& target)
    : source_(source), target_(target), copies_(source.size(), kNoExpr) {}

Substitution& Substitution::bind(int variable, Index value) {
  bound_[variable] = std::move(value);
  return *this;
}

ExprId Substitution::operator()(ExprId id) {
  if (id == kNoExpr) return kNoExpr;
  if (copies_[id] != kNoExpr) return copies_[id];
  Expr copy = source_[id];
  for (ExprId& operand : copy.operands) operand = (*this)(operand);
  copy.index = (*this)(copy.index);
  if (sizes) copy.extent = copy.extent.at(*sizes);
  const ExprId stand_in = copy.kind == Expr::Kind::Load && on_load ? on_load(copy) : kNoExpr;
  return copies_[id] = stand_in != kNoExpr ? stand_in : target_.add(std::move(copy));
}

Index Substitution::operator()(const Index& index) {
  return index.substitute(
      [&](const Atom& atom) -> Index {
        const Size extent = (sizes ? Size(atom.range.high.at(*sizes)) : atom.range.high) + 1;
        if (atom.kind == Atom::Kind::Variable) {
          return bound_[atom.id] ? *bound_[atom.id] : Index::variable(atom.id, extent);
        }
        const ExprId value = (*this)(atom.id);
        return as_small_index(target_[value]).value_or(Index::computed(value, extent));
      },
      sizes);
}

}  // namespace ingot::schedule
