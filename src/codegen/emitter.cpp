#include "codegen/emitter.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <set>

#include "codegen/scalar_text.h"

namespace ingot::codegen {

using schedule::Atom;
using schedule::Expr;
using schedule::Store;

Emitter::Emitter(const Context& context, const schedule::Kernel& kernel, Source& source)
    : context_(context), kernel_(kernel), source_(source) {
  for (const schedule::Variable variable : {schedule::kColumn, schedule::kDepth}) {
    if (context.varies(kernel, variable))
      widest_vector_ = std::gcd(widest_vector_, context.granule(kernel, variable));
  }
}

schedule::Substitution Emitter::at(Point point, ExprId mask) {
  schedule::Substitution substitution(kernel_.body, body_);
  for (const auto& [variable, value] : point) substitution.bind(variable, value);
  if (mask != kNoExpr) {
    substitution.on_load = [this, mask](const Expr& load) {
      return body_.load(load.buffer, load.dtype, load.index, body_.both(load.operands[0], mask));
    };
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

ExprId Emitter::named(DType dtype, std::string name, bool is_early) {
  const auto [entry, is_new] = slot_of_name_.try_emplace(name, names_.size());
  if (is_new) names_.emplace_back(std::move(name), is_early);
  return body_.add(
      {.kind = Expr::Kind::Result, .dtype = dtype, .extent = static_cast<int64_t>(entry->second)});
}

Index Emitter::declare_index(const std::string& text, int64_t extent) {
  if (extent == 1 && !context_.shapes_vary) return 0;
  const std::string name = source_.new_name('i');
  source_.line("const index_t {} = index_t({});", name, text);
  return Index::computed(named(DType::Int64, name, true), std::max<int64_t>(extent, 2));
}

Emitter::Guarded Emitter::clamp(const Index& wanted, int64_t extent) {
  if (wanted.range().high < extent && (!context_.shapes_vary || wanted.is_constant())) return {wanted};
  const std::string text = index(wanted);
  const std::string valid = source_.new_name('g');
  source_.line("const bool {} = {} < {};", valid, text, source_.number(extent));
  const std::string name = source_.new_name('i');
  source_.line("const index_t {} = {} ? {} : index_t(0);", name, valid, text);
  return {Index::computed(named(DType::Int64, name, true), extent), named(DType::Bool, valid, true)};
}

ExprId Emitter::is_inside(const Index& position, schedule::Variable variable) {
  const int64_t extent = kernel_.extents[variable];
  if (!context_.varies(kernel_, variable)) return body_.in_range(position, extent);
  // Named, so that nothing is simplified with this plan's extent. Lanes within a granule share one test.
  const int64_t granule = std::gcd(context_.granule(kernel_, variable), position.common_factor());
  const std::string text = index(position / granule * granule);
  const ExprId start = body_.position(position / granule * granule);
  if (written(start).inside.empty()) {
    remember(start, &Written::inside, source_.new_name('g'));
    source_.line("const bool {} = {} < {};", written(start).inside, text, source_.number(extent));
  }
  return named(DType::Bool, written(start).inside, true);
}

Index Emitter::open_loop(int64_t count) {
  const std::string name = source_.new_name('i');
  open(fmt::format("for (index_t {0} = index_t(0); {0} < {1}; ++{0})", name, source_.number(count)));
  return Index::computed(named(DType::Int64, name, true), count);
}

void Emitter::open(std::string_view header) {
  source_.open(header);
  blocks_.emplace_back();
}

void Emitter::close(std::string_view trailer) {
  source_.close(trailer);
  for (const auto& [id, field] : blocks_.back()) (written_[id].*field).clear();
  blocks_.pop_back();
}

Emitter::Written& Emitter::written(ExprId id) {
  if (id >= written_.size()) written_.resize(body_.size());
  return written_[id];
}

void Emitter::remember(ExprId id, std::string Written::*field, std::string text) {
  written(id).*field = std::move(text);
  blocks_.back().emplace_back(id, field);
}

std::vector<ExprId> Emitter::unwritten(std::span<const ExprId> roots) {
  std::set<ExprId> found;
  std::vector<ExprId> pending(roots.begin(), roots.end());
  while (!pending.empty()) {
    const ExprId id = pending.back();
    pending.pop_back();
    if (id == kNoExpr || !written(id).value.empty() || !found.insert(id).second) continue;
    if (const std::optional<schedule::Steps> steps = as_steps(body_, id)) {
      pending.insert(pending.end(), {steps->field.load, steps->zero});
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
    if (!written(id).value.empty()) continue;
    if (kind == Expr::Kind::Load && written(id).unpack.empty()) start_load(*vector_of.at(id));
    std::string text = formula(id);
    if (kind != Expr::Kind::Literal && kind != Expr::Kind::Result) {
      const std::string name = source_.new_name('t');
      source_.line("const {} {} = {};", register_type(body_[id].dtype), name, text);
      text = name;
    }
    remember(id, &Written::value, std::move(text));
  }
}

std::string Emitter::value(ExprId id) {
  if (written(id).value.empty()) evaluate(std::array{id});
  return written(id).value;
}

std::string Emitter::literal(const Expr& expr) {
  // A literal may be a size, or the reciprocal of one.
  if (context_.shapes_vary && register_type(expr.dtype) == "float") {
    const auto bits = std::bit_cast<std::int32_t>(static_cast<float>(expr.literal.to_double()));
    return fmt::format("uintBitsToFloat(uint({}))", source_.number(bits));
  }
  const int64_t integer = expr.literal.to_int();
  if (expr.dtype == DType::Int64 && integer == static_cast<std::int32_t>(integer)) {
    return fmt::format("i64({})", source_.number(integer));
  }
  return literal_text(expr.dtype, expr.literal);
}

std::string Emitter::steps_text(const schedule::Steps& steps) {
  const schedule::BitField& field = steps.field;
  const std::string zero = steps.zero == kNoExpr ? "0.0f" : value(steps.zero);
  const Written& byte = written(field.load);
  return fmt::format("field_value({}, {}, {}u, {}u, {}, {})", byte.word, byte.first_bit + field.shift,
                     field.mask(), field.flip, field.offset, zero);
}

std::string Emitter::formula(ExprId id) {
  if (const std::optional<schedule::Steps> steps = as_steps(body_, id)) return steps_text(*steps);
  const Expr expr = body_[id];
  std::vector<std::string> operands;
  for (const ExprId operand : expr.operands) {
    if (operand != kNoExpr) operands.push_back(value(operand));
  }
  switch (expr.kind) {
    case Expr::Kind::Literal: return literal(expr);
    case Expr::Kind::Position: return fmt::format("i64({})", index(expr.index));
    case Expr::Kind::InRange: {
      const std::string position = index(expr.index);
      return fmt::format("in_range({}, {})", position, source_.number(expr.extent));
    }
    case Expr::Kind::Load: return written(id).unpack;
    case Expr::Kind::Apply:
      return apply_text(expr.op, body_[expr.operands[operands.size() - 1]].dtype, operands);
    case Expr::Kind::Cast: return cast_text(body_[expr.operands[0]].dtype, expr.dtype, operands[0]);
    case Expr::Kind::Checked:
      source_.reports_errors = true;
      return fmt::format("checked_index(errors, {}, i64({}))", operands[0], source_.number(expr.extent));
    case Expr::Kind::Reduce:
    case Expr::Kind::Result: break;
  }
  // Kernel writers replace each Reduce and Result by a named value.
  return names_.at(expr.extent).first;
}

std::string Emitter::terms_text(const Index& sum) {
  std::string text;
  for (const Index::Term& term : sum.terms()) {
    const Atom& atom = *term.atom;
    if (!text.empty()) text += " + ";
    if (atom.kind == Atom::Kind::Computed) {
      text += fmt::format("index_t({})", value(atom.id));
    } else {
      const std::string dividend = index(atom.dividend);
      text += fmt::format("{}({}, {})", atom.kind == Atom::Kind::Quotient ? "quotient" : "modulo", dividend,
                          source_.number(atom.divisor));
    }
    if (term.factor != 1) text += " * " + source_.number(term.factor);
  }
  return text;
}

std::string Emitter::index(const Index& position) {
  if (position.is_constant()) return source_.number(position.constant());
  const schedule::Range range = position.range();
  source_.wide_indices |= std::max(std::abs(range.low), std::abs(range.high)) >= int64_t{1} << 30;

  const Index terms = position - position.constant();
  const ExprId id = body_.position(terms);
  if (written(id).index.empty()) {
    const std::string text = terms_text(terms);
    const std::string name = source_.new_name('i');
    source_.line("const index_t {} = {};", name, text);
    remember(id, &Written::index, name);
  }
  if (position.constant() == 0) return written(id).index;
  return fmt::format("({} + {})", written(id).index, source_.number(position.constant()));
}

std::vector<ExprId> roots_of(std::span<const Store> stores) {
  return schedule::Kernel{.stores = {stores.begin(), stores.end()}}.store_roots();
}

}  // namespace ingot::codegen
