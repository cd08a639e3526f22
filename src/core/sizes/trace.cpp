#include "core/sizes/trace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/digest.h"

namespace ingot {
namespace {

using Term = Polynomial::Term;

/// With these, evaluating a formula anywhere in the range is quick and cannot overflow.
constexpr int64_t kHighestCost = 4096;
constexpr double kLargestMagnitude = 0x1p60;

int64_t cost_of(Size size) { return size.is_constant() ? 0 : size.formula()->cost; }

int64_t checked_cost(const Polynomial& polynomial) {
  int64_t cost = 0;
  double magnitude = 0;
  for (const Term& term : polynomial.terms()) {
    double product = std::fabs(static_cast<double>(term.coefficient));
    for (const Unknown* unknown : term.unknowns) {
      cost += 1 + cost_of(unknown->dividend) + cost_of(unknown->divisor);
      product *= static_cast<double>(std::max({-unknown->lowest, unknown->highest, int64_t{1}}));
    }
    magnitude += product;
  }
  if (cost > kHighestCost || magnitude > kLargestMagnitude) throw TooComplex();
  return cost;
}

/// The quotient by a constant that a polynomial is, but for its offset.
const Unknown* lone_quotient(const Polynomial& polynomial) {
  const Polynomial varying = polynomial - polynomial.offset();
  if (varying.terms().size() != 1) return nullptr;
  const auto& [unknowns, coefficient] = varying.terms().front();
  const bool is_lone = coefficient == 1 && unknowns.size() == 1;
  return is_lone && unknowns[0]->symbol < 0 && unknowns[0]->divisor.is_constant() ? unknowns[0] : nullptr;
}

bool is_of_one_symbol(Size size) {
  const std::vector<Term>& terms = size.formula()->polynomial.terms();
  const Unknown* const first = terms.front().unknowns.front();
  return first->symbol >= 0 && std::all_of(terms.begin(), terms.end(), [&](const Term& term) {
           return std::count(term.unknowns.begin(), term.unknowns.end(), first) == std::ssize(term.unknowns);
         });
}

}  // namespace

bool Guard::holds(SizeValues values) const {
  const int64_t a = left.at(values);
  const int64_t b = right.at(values);
  switch (relation) {
    case Relation::Less: return a < b;
    case Relation::NotLess: return a >= b;
    case Relation::Equal: return a == b;
    case Relation::NotEqual: break;
  }
  return a != b;
}

bool SizeDomain::admits(SizeValues values) const {
  const auto is_within = [](int64_t value, SymbolRange range) {
    return value >= range.lowest && value <= range.highest;
  };
  return std::equal(values.begin(), values.end(), ranges.begin(), ranges.end(), is_within) &&
         std::all_of(guards.begin(), guards.end(), [&](const Guard& guard) { return guard.holds(values); });
}

std::string to_string(const SizeDomain& domain) {
  constexpr std::array kRelations{"<", ">=", "==", "!="};
  std::string text;
  for (std::size_t symbol = 0; symbol < domain.ranges.size(); ++symbol)
    text +=
        fmt::format("{} <= s{} <= {}\n", domain.ranges[symbol].lowest, symbol, domain.ranges[symbol].highest);
  for (const Guard& guard : domain.guards) {
    text += fmt::format("{} {} {}\n", formula_of(guard.left), kRelations[static_cast<int>(guard.relation)],
                        formula_of(guard.right));
  }
  return text;
}

std::size_t SizeTrace::KeyHash::operator()(const Key& key) const {
  return hash_combine(hash_combine(static_cast<std::size_t>(key.question), key.a.hash()), key.b.hash());
}

template <class Answer>
std::optional<Size> SizeTrace::remembered(const Key& key, const Answer& answer) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
  std::optional<Size> result;
  try {
    result = answer();
  } catch (const TooComplex&) {
    result = std::nullopt;
  }
  return answers_[key] = result;
}

Size SizeTrace::add_symbol(int64_t value, SymbolRange range) {
  const std::scoped_lock lock(mutex_);
  const auto symbol = static_cast<int>(traced_.size());
  if (range.lowest < -kMaxElements || range.highest > kMaxElements) range = {value, value};
  domain_.ranges.push_back(range);
  traced_.push_back(value);
  typical_.push_back(range.highest);
  is_pinned_.push_back(false);
  if (range.lowest == range.highest) return value;
  return size_of(Polynomial(symbols_.emplace_back(Unknown{.symbol = symbol,
                                                          .lowest = range.lowest,
                                                          .highest = range.highest,
                                                          .hash = hash_combine(~std::size_t{0}, symbol)})));
}

SizeDomain SizeTrace::domain() const {
  const std::scoped_lock lock(mutex_);
  return domain_;
}

std::vector<int64_t> SizeTrace::traced_values() const {
  const std::scoped_lock lock(mutex_);
  return traced_;
}

std::vector<int64_t> SizeTrace::typical_values() const {
  const std::scoped_lock lock(mutex_);
  return typical_;
}

bool SizeTrace::is_pinned(int symbol) const {
  const std::scoped_lock lock(mutex_);
  return is_pinned_[symbol];
}

Size SizeTrace::size_of(Polynomial polynomial) {
  if (polynomial.is_constant()) return polynomial.offset();
  const std::size_t hash = polynomial.hash();
  const auto [first, end] = formulas_.equal_range(hash);
  auto entry =
      std::find_if(first, end, [&](const auto& known) { return known.second.polynomial == polynomial; });
  if (entry == end) {
    const int64_t cost = checked_cost(polynomial);
    const int64_t typical = std::max<int64_t>(polynomial.at(typical_), 1);
    entry = formulas_.emplace(
        hash, Formula{polynomial, this, hash, polynomial.lowest(), polynomial.highest(), typical, cost});
  }
  return {polynomial.at(traced_), &entry->second};
}

const Unknown& SizeTrace::quotient_unknown(Size dividend, Size divisor) {
  const Key key{Question::FloorDivide, dividend, divisor};
  const int64_t least = std::max<int64_t>(divisor.lowest(), 1);
  const int64_t most = std::max<int64_t>(divisor.highest(), 1);
  Unknown quotient{.dividend = dividend,
                   .divisor = divisor,
                   .lowest = floor_div(dividend.lowest(), dividend.lowest() < 0 ? least : most),
                   .highest = floor_div(dividend.highest(), dividend.highest() < 0 ? most : least),
                   .hash = KeyHash{}(key)};
  for (const Size part : {dividend, divisor}) {
    const Polynomial polynomial = Polynomial::of(part);
    for (const Term& term : polynomial.terms()) {
      for (const Unknown* unknown : term.unknowns)
        quotient.depth = std::max(quotient.depth, unknown->depth + 1);
    }
  }
  return quotients_.try_emplace(key, quotient).first->second;
}

Size SizeTrace::floor_quotient(const Polynomial& dividend, const Polynomial& divisor) {
  const auto [whole, rest] = dividend.divided_by(divisor);
  if (rest.is_never_negative() && (divisor - rest - 1).is_never_negative()) return size_of(whole);
  if ((rest + divisor).is_never_negative() && (rest * -1 - 1).is_never_negative()) return size_of(whole - 1);
  // The same size is often reached by two ways, such as two halvings and one quartering.
  if (divisor.is_constant()) {
    const int64_t common = std::gcd((rest - rest.offset()).content(), divisor.offset());
    if (common > 1) {
      const Size reduced = floor_quotient(rest.divided_by(common).quotient, divisor.offset() / common);
      return size_of(whole + Polynomial::of(reduced));
    }
    if (const Unknown* inner = lone_quotient(rest)) {
      const Polynomial first = Polynomial::of(inner->divisor);
      const Size joined =
          floor_quotient(Polynomial::of(inner->dividend) + first * rest.offset(), first * divisor);
      return size_of(whole + Polynomial::of(joined));
    }
  }
  const Unknown& quotient = quotient_unknown(size_of(rest), size_of(divisor));
  return size_of(whole + (quotient.lowest == quotient.highest ? quotient.lowest : Polynomial(quotient)));
}

Size SizeTrace::combine(Size::Operation operation, Size a, Size b) {
  const std::optional<Size> result = remembered({static_cast<Question>(operation), a, b}, [&] {
    const Polynomial left = Polynomial::of(a);
    const Polynomial right = Polynomial::of(b);
    switch (operation) {
      case Size::Operation::Add: return size_of(left + right);
      case Size::Operation::Subtract: return size_of(left - right);
      case Size::Operation::Multiply: return size_of(left * right);
      case Size::Operation::FloorDivide: break;
    }
    if (b < 1) throw TooComplex();
    return floor_quotient(left, right);
  });
  return result ? *result : Size::combine(operation, pin(a), pin(b));
}

void SizeTrace::mark_pinned(Size size) {
  if (size.is_constant()) return;
  for (const Term& term : size.formula()->polynomial.terms()) {
    for (const Unknown* unknown : term.unknowns) {
      if (unknown->symbol >= 0) is_pinned_[unknown->symbol] = true;
      mark_pinned(unknown->dividend);
      mark_pinned(unknown->divisor);
    }
  }
}

int64_t SizeTrace::pin(Size size) {
  const std::scoped_lock lock(mutex_);
  if (size == size.traced()) mark_pinned(size);
  return size.traced();
}

bool SizeTrace::is_always_less(Size a, Size b) {
  if (a.highest() < b.lowest()) return true;
  if (a.traced() >= b.traced()) return false;
  const std::optional<Size> answer = remembered({Question::IsAlwaysLess, a, b}, [&] {
    return (Polynomial::of(b) - Polynomial::of(a) - 1).is_never_negative();
  });
  return answer && *answer == 1;
}

bool SizeTrace::guard_less(Size a, Size b) {
  const bool is_less = a.traced() < b.traced();
  if (a.highest() < b.lowest() || a.lowest() >= b.highest()) return is_less;
  remembered({Question::GuardLess, a, b}, [&] {
    domain_.guards.push_back({a, is_less ? Guard::Relation::Less : Guard::Relation::NotLess, b});
    const Polynomial gap = Polynomial::of(b) - Polynomial::of(a) - 1;
    if ((is_less ? gap : gap * -1 - 1).is_never_negative()) domain_.guards.pop_back();
    return is_less;
  });
  return is_less;
}

bool SizeTrace::guard_equal(Size a, Size b) {
  const bool is_equal = a.traced() == b.traced();
  if (is_always_less(a, b) || is_always_less(b, a)) return false;
  remembered({Question::GuardEqual, a, b}, [&] {
    domain_.guards.push_back({a, is_equal ? Guard::Relation::Equal : Guard::Relation::NotEqual, b});
    const Size difference = size_of(Polynomial::of(a) - Polynomial::of(b));
    if (is_equal && !difference.is_constant() && is_of_one_symbol(difference)) mark_pinned(difference);
    return is_equal;
  });
  return is_equal;
}

std::optional<Size> SizeTrace::exact_quotient(Size dividend, Size divisor) {
  if (dividend.traced() % divisor.traced() != 0) return std::nullopt;
  return remembered({Question::ExactQuotient, dividend, divisor}, [&]() -> std::optional<Size> {
    const auto [quotient, remainder] = Polynomial::of(dividend).divided_by(Polynomial::of(divisor));
    return remainder == 0 ? std::optional(size_of(quotient)) : std::nullopt;
  });
}

Size SizeTrace::common_divisor(Size any, Size positive) {
  const std::optional<Size> divisor = remembered({Question::CommonDivisor, any, positive}, [&] {
    const Polynomial a = Polynomial::of(any);
    const Polynomial b = Polynomial::of(positive);
    if (a == 0) return positive;
    const Polynomial number = std::gcd(a.content(), b.content());
    const std::array candidates{b.divided_by(b.content()).quotient, a.divided_by(a.content()).quotient,
                                (a + b).common_unknowns()};
    for (const Polynomial& candidate : candidates) {
      const bool divides_both =
          a.divided_by(candidate).remainder == 0 && b.divided_by(candidate).remainder == 0;
      if (divides_both && (candidate - 1).is_never_negative()) return size_of(candidate * number);
    }
    return size_of(number);
  });
  return divisor.value_or(1);
}

}  // namespace ingot
