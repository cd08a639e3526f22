#include "schedule/index.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <compare>
#include <numeric>
#include <tuple>

#include "core/digest.h"

namespace ingot::schedule {
namespace {

std::strong_ordering compare_sizes(Size a, Size b) {
  if (is_same(a, b)) return std::strong_ordering::equal;
  return SizeOrder{}(a, b) ? std::strong_ordering::less : std::strong_ordering::greater;
}

std::strong_ordering compare(const Index& a, const Index& b);

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (const auto order = std::tie(a.kind, a.id) <=> std::tie(b.kind, b.id); std::is_neq(order)) return order;
  if (const auto order = compare(a.dividend, b.dividend); std::is_neq(order)) return order;
  if (const auto order = compare_sizes(a.divisor, b.divisor); std::is_neq(order)) return order;
  return compare_sizes(a.range.high, b.range.high);
}

std::strong_ordering compare(const Index& a, const Index& b) {
  if (const auto order = a.terms().size() <=> b.terms().size(); std::is_neq(order)) return order;
  for (std::size_t i = 0; i < a.terms().size(); ++i) {
    if (const auto order = compare(*a.terms()[i].atom, *b.terms()[i].atom); std::is_neq(order)) return order;
    if (const auto order = compare_sizes(a.terms()[i].factor, b.terms()[i].factor); std::is_neq(order))
      return order;
  }
  return compare_sizes(a.constant(), b.constant());
}

Index index_of_atom(Atom atom) {
  atom.hash = hash_combine(static_cast<std::size_t>(atom.kind), atom.id);
  atom.hash = hash_combine(hash_combine(atom.hash, atom.dividend.hash()), atom.divisor.hash());
  return Index::of({std::make_shared<const Atom>(std::move(atom)), 1});
}

std::string factor_text(Size size) {
  return size.is_constant() ? formula_of(size) : '(' + formula_of(size) + ')';
}

/// The atom, if the index is one atom plus a constant.
const Atom* lone_atom(const Index& index) {
  return index.terms().size() == 1 && is_same(index.terms()[0].factor, 1) ? index.terms()[0].atom.get()
                                                                          : nullptr;
}

}  // namespace

class IndexAlgebra {
 public:
  /// index = base * multiple + rest, where the least value of `rest` lies in [0, base).
  struct Split {
    Index multiple;
    Index rest;
    Size base;
    bool is_exact() const { return is_always_less(rest.range().high, base); }
  };

  static Split split(const Index& index, Size base) {
    Split parts{0, index.constant_, base};
    for (const Index::Term& term : index.terms_) {
      if (const std::optional<Size> multiple = exact_quotient(term.factor, base)) {
        parts.multiple.terms_.push_back({term.atom, *multiple});
      } else {
        parts.rest.terms_.push_back(term);
      }
    }
    const Size carry = floor_div(parts.rest.range().low, base);
    parts.multiple.constant_ = carry;
    parts.rest.constant_ -= carry * base;
    return parts;
  }

  /// An exact split by the largest proper factor of `divisor` that has one.
  static std::optional<Split> split_by_factor(const Index& index, Size divisor) {
    std::optional<Split> best;
    for (const Index::Term& term : index.terms_) {
      const Size base = common_divisor(term.factor, divisor);
      if (!SizeOrder{}(best ? best->base : Size(1), base) || is_same(base, divisor)) continue;
      if (Split parts = split(index, base); parts.is_exact()) best = std::move(parts);
    }
    return best;
  }

  static Index merge(const Index& a, const Index& b) {
    Index sum(a.constant_ + b.constant_);
    sum.terms_.reserve(a.terms_.size() + b.terms_.size());
    auto left = a.terms_.begin();
    auto right = b.terms_.begin();
    while (left != a.terms_.end() && right != b.terms_.end()) {
      const auto order = compare(*left->atom, *right->atom);
      if (std::is_neq(order)) {
        sum.terms_.push_back(std::is_lt(order) ? *left++ : *right++);
        continue;
      }
      if (!is_same(left->factor, -right->factor))
        sum.terms_.push_back({left->atom, left->factor + right->factor});
      ++left;
      ++right;
    }
    sum.terms_.insert(sum.terms_.end(), left, a.terms_.end());
    sum.terms_.insert(sum.terms_.end(), right, b.terms_.end());
    return sum;
  }

  /// x % m + m * (x / m) is x, and x % m + m * (x / m % n) is x % (m * n).
  static Index join_digits(Index sum) {
    for (const Index::Term& low : sum.terms_) {
      if (low.atom->kind != Atom::Kind::Remainder) continue;
      const Index& x = low.atom->dividend;
      const Size m = low.atom->divisor;
      for (const Index::Term& high : sum.terms_) {
        if (!is_same(high.factor, low.factor * m) || high.atom->dividend.is_constant()) continue;
        const bool wraps = high.atom->kind == Atom::Kind::Remainder;
        const Index digit = wraps ? x / m % high.atom->divisor : x / m;
        if (!(digit == Index::of({high.atom, 1}))) continue;
        const Index others = merge(merge(sum, Index::of(low) * -1), Index::of(high) * -1);
        return others + (wraps ? x % (m * high.atom->divisor) : x) * low.factor;
      }
    }
    return sum;
  }
};

Index Index::variable(int id, Size extent) {
  if (extent.highest() <= 1) return 0;
  return index_of_atom(
      {.kind = Atom::Kind::Variable, .id = id, .range = {0, extent - 1}, .variables = 1U << id});
}

Index Index::computed(int expr, Size extent) {
  return index_of_atom({.kind = Atom::Kind::Computed, .id = expr, .range = {0, extent - 1}});
}

Index Index::of(const Term& term) {
  Index index;
  index.terms_.push_back(term);
  return index;
}

Range Index::range() const {
  Range range{constant_, constant_};
  for (const Term& term : terms_) {
    const auto [low, high] = term.atom->range;
    const bool falls = term.factor < 0;
    range.low += (falls ? high : low) * term.factor;
    range.high += (falls ? low : high) * term.factor;
  }
  return range;
}

int64_t Index::common_factor() const {
  int64_t factor = (constant_ - constant_.offset()).granule();
  for (const Term& term : terms_) factor = std::gcd(factor, term.factor.granule());
  return factor;
}

std::uint32_t Index::variables() const {
  std::uint32_t mask = 0;
  for (const Term& term : terms_) mask |= term.atom->variables;
  return mask;
}

std::optional<Size> Index::stride_of(int variable) const {
  Size stride = 0;
  for (const Term& term : terms_) {
    if ((term.atom->variables >> variable & 1U) == 0) continue;
    if (term.atom->kind != Atom::Kind::Variable) return std::nullopt;
    stride = term.factor;
  }
  return stride;
}

void Index::for_each_atom(const std::function<void(const Atom&)>& visit) const {
  for (const Term& term : terms_) {
    term.atom->dividend.for_each_atom(visit);
    visit(*term.atom);
  }
}

bool Index::has_constant_sizes() const {
  return constant_.is_constant() && std::all_of(terms_.begin(), terms_.end(), [](const Term& term) {
           const Atom& atom = *term.atom;
           return are_constant(std::array{term.factor, atom.divisor, atom.range.high}) &&
                  atom.dividend.has_constant_sizes();
         });
}

Index Index::substitute(const std::function<Index(const Atom&)>& replace,
                        std::optional<SizeValues> values) const {
  const auto sized = [&](Size size) { return values ? Size(size.at(*values)) : size; };
  Index sum(sized(constant_));
  for (const Term& term : terms_) {
    const Atom& atom = *term.atom;
    Index value;
    switch (atom.kind) {
      case Atom::Kind::Quotient:
        value = atom.dividend.substitute(replace, values) / sized(atom.divisor);
        break;
      case Atom::Kind::Remainder:
        value = atom.dividend.substitute(replace, values) % sized(atom.divisor);
        break;
      default: value = replace(atom);
    }
    sum = IndexAlgebra::merge(sum, value * sized(term.factor));
  }
  return IndexAlgebra::join_digits(std::move(sum));
}

std::size_t Index::hash() const {
  std::size_t hash = hash_combine(1, constant_.hash());
  for (const Term& term : terms_)
    hash = hash_combine(hash_combine(hash, term.atom->hash), term.factor.hash());
  return hash;
}

Index operator+(const Index& a, const Index& b) {
  return IndexAlgebra::join_digits(IndexAlgebra::merge(a, b));
}

Index operator*(const Index& a, Size factor) {
  if (is_same(factor, 0)) return 0;
  Index product = a;
  product.constant_ *= factor;
  for (Index::Term& term : product.terms_) term.factor *= factor;
  return product;
}

Index operator/(const Index& a, Size divisor) {
  if (is_same(divisor, 1)) return a;
  const IndexAlgebra::Split parts = IndexAlgebra::split(a, divisor);
  if (parts.is_exact()) return parts.multiple;
  const Index& rest = parts.rest;
  if (const auto inner = IndexAlgebra::split_by_factor(rest, divisor)) {
    return parts.multiple + inner->multiple / (divisor / inner->base);
  }
  if (const Atom* atom = lone_atom(rest)) {
    if (atom->kind == Atom::Kind::Quotient) {
      return parts.multiple + (atom->dividend + rest.constant() * atom->divisor) / (atom->divisor * divisor);
    }
    if (atom->kind == Atom::Kind::Remainder && is_same(rest.constant(), 0) &&
        is_multiple(atom->divisor, divisor)) {
      return parts.multiple + atom->dividend / divisor % (atom->divisor / divisor);
    }
  }
  return parts.multiple + index_of_atom({.kind = Atom::Kind::Quotient,
                                         .dividend = rest,
                                         .divisor = divisor,
                                         .range = {0, floor_div(rest.range().high, divisor)},
                                         .variables = rest.variables()});
}

Index operator%(const Index& a, Size divisor) {
  const IndexAlgebra::Split parts = IndexAlgebra::split(a, divisor);
  const Index& rest = parts.rest;
  if (parts.is_exact()) return rest;
  if (const auto inner = IndexAlgebra::split_by_factor(rest, divisor)) {
    return inner->multiple % (divisor / inner->base) * inner->base + inner->rest;
  }
  for (const Index::Term& term : rest.terms()) {
    const Atom& atom = *term.atom;
    if (atom.kind == Atom::Kind::Remainder && is_multiple(atom.divisor * term.factor, divisor)) {
      return (rest - Index::of(term) + atom.dividend * term.factor) % divisor;
    }
  }
  return index_of_atom({.kind = Atom::Kind::Remainder,
                        .dividend = rest,
                        .divisor = divisor,
                        .range = {0, divisor - 1},
                        .variables = rest.variables()});
}

bool operator==(const Index& a, const Index& b) { return std::is_eq(compare(a, b)); }

std::string to_string(const Index& index) {
  std::string text;
  for (const Index::Term& term : index.terms()) {
    const Atom& atom = *term.atom;
    if (!text.empty()) text += " + ";
    switch (atom.kind) {
      case Atom::Kind::Variable: text += fmt::format("v{}", atom.id); break;
      case Atom::Kind::Computed: text += fmt::format("%{}", atom.id); break;
      case Atom::Kind::Quotient:
        text += fmt::format("({})/{}", to_string(atom.dividend), factor_text(atom.divisor));
        break;
      case Atom::Kind::Remainder:
        text += fmt::format("({})%{}", to_string(atom.dividend), factor_text(atom.divisor));
    }
    if (!is_same(term.factor, 1)) text += '*' + factor_text(term.factor);
  }
  if (text.empty()) return formula_of(index.constant());
  return is_same(index.constant(), 0) ? text : fmt::format("{} + {}", text, formula_of(index.constant()));
}

}  // namespace ingot::schedule
