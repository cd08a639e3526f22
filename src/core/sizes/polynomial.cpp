#include "core/sizes/polynomial.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "core/digest.h"

namespace ingot {
namespace {

using Term = Polynomial::Term;

constexpr std::size_t kMostTerms = 128;
constexpr std::size_t kHighestDegree = 16;
/// Leaves room to negate, and to add two.
constexpr int64_t kLargestCoefficient = int64_t{1} << 61;

int64_t within_limit(int64_t value) {
  if (value > kLargestCoefficient || value < -kLargestCoefficient) throw TooComplex();
  return value;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw TooComplex();
  return within_limit(product);
}

bool is_earlier(const Unknown* a, const Unknown* b) {
  return std::tie(b->depth, a->symbol, a->hash, a) < std::tie(a->depth, b->symbol, b->hash, b);
}

/// An order that multiplying both by the same term keeps, which long division needs.
bool comes_before(const Term& a, const Term& b) {
  if (a.unknowns.size() != b.unknowns.size()) return a.unknowns.size() > b.unknowns.size();
  return std::lexicographical_compare(a.unknowns.begin(), a.unknowns.end(), b.unknowns.begin(),
                                      b.unknowns.end(), is_earlier);
}

}  // namespace

int64_t Unknown::at(SizeValues values) const {
  // A guard refuses the values for which the divisor is not positive.
  return symbol >= 0 ? values[symbol]
                     : floor_div(dividend.at(values), std::max<int64_t>(divisor.at(values), 1)).traced();
}

Polynomial::Polynomial(int64_t constant) {
  if (constant != 0) terms_.push_back({{}, within_limit(constant)});
}

Polynomial::Polynomial(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), comes_before);
  for (Term& term : terms) {
    if (terms_.empty() || terms_.back().unknowns != term.unknowns) {
      terms_.push_back(std::move(term));
    } else {
      terms_.back().coefficient = within_limit(terms_.back().coefficient + term.coefficient);
    }
    if (terms_.back().coefficient == 0) terms_.pop_back();
  }
  if (terms_.size() > kMostTerms || (!terms_.empty() && terms_.front().unknowns.size() > kHighestDegree))
    throw TooComplex();
}

Polynomial Polynomial::of(Size size) {
  return size.is_constant() ? Polynomial(size.traced()) : size.formula()->polynomial;
}

int64_t Polynomial::offset() const {
  return !terms_.empty() && terms_.back().unknowns.empty() ? terms_.back().coefficient : 0;
}

int64_t Polynomial::content() const {
  int64_t content = 0;
  for (const Term& term : terms_) content = std::gcd(content, term.coefficient);
  return content;
}

Polynomial Polynomial::common_unknowns() const {
  if (terms_.empty()) return 1;
  std::vector<const Unknown*> common = terms_.front().unknowns;
  for (const Term& term : terms_) {
    std::vector<const Unknown*> kept;
    std::set_intersection(common.begin(), common.end(), term.unknowns.begin(), term.unknowns.end(),
                          std::back_inserter(kept), is_earlier);
    common = std::move(kept);
  }
  return Polynomial(std::vector<Term>{{std::move(common), 1}});
}

std::size_t Polynomial::hash() const {
  std::size_t hash = terms_.size();
  for (const Term& term : terms_) {
    hash = hash_combine(hash, term.coefficient);
    for (const Unknown* unknown : term.unknowns) hash = hash_combine(hash, unknown->hash);
  }
  return hash;
}

int64_t Polynomial::at(SizeValues values) const {
  int64_t sum = 0;
  for (const Term& term : terms_) {
    int64_t product = term.coefficient;
    for (const Unknown* unknown : term.unknowns) product *= unknown->at(values);
    sum += product;
  }
  return sum;
}

int64_t Polynomial::lowest() const {
  // With each unknown counted from its own lowest value, only the negative terms can lower the sum. So the
  // bound of a * b - a is tight, where adding up the terms' own bounds is not.
  std::vector<Term> terms;
  for (const Term& term : terms_) {
    Polynomial shifted = term.coefficient;
    for (const Unknown* unknown : term.unknowns) shifted = shifted * (Polynomial(*unknown) + unknown->lowest);
    terms.insert(terms.end(), shifted.terms_.begin(), shifted.terms_.end());
  }
  int64_t bound = 0;
  for (const Term& term : Polynomial(std::move(terms)).terms_) {
    if (term.coefficient > 0 && !term.unknowns.empty()) continue;
    int64_t extreme = term.coefficient;
    for (const Unknown* unknown : term.unknowns)
      extreme = checked_product(extreme, unknown->highest - unknown->lowest);
    bound = within_limit(bound + extreme);
  }
  return bound;
}

bool Polynomial::is_never_negative() const {
  int steps_left = 32;
  return is_never_negative(steps_left);
}

bool Polynomial::is_never_negative(int& steps_left) const {
  if (lowest() >= 0) return true;
  const Unknown* quotient = nullptr;
  for (const Term& term : terms_) {
    for (const Unknown* unknown : term.unknowns) {
      const bool is_candidate = unknown->symbol < 0 && unknown->divisor.is_constant();
      if (is_candidate && (quotient == nullptr || is_earlier(unknown, quotient))) quotient = unknown;
    }
  }
  if (quotient == nullptr || --steps_left < 0) return false;
  // For q = floor(a / d), d * q lies in [a - d + 1, a]. The sign of its cofactor tells which end is worse.
  const auto [cofactor, rest] = divided_by(Polynomial(*quotient));
  const int64_t divisor = quotient->divisor.traced();
  const bool rises = cofactor.is_never_negative(steps_left);
  if (!rises && !(cofactor * -1).is_never_negative(steps_left)) return false;
  const Polynomial worst = of(quotient->dividend) - (rises ? divisor - 1 : 0);
  return (cofactor * worst + rest * divisor + (divisor - 1)).is_never_negative(steps_left);
}

Polynomial::Division Polynomial::divided_by(const Polynomial& divisor) const {
  const Term& lead = divisor.terms_.front();
  Division division;
  for (Polynomial rest = *this; !rest.terms_.empty();) {
    const Term& top = rest.terms_.front();
    Term step{
        {},
        floor_div(top.coefficient, std::abs(lead.coefficient)).traced() * (lead.coefficient < 0 ? -1 : 1)};
    std::set_difference(top.unknowns.begin(), top.unknowns.end(), lead.unknowns.begin(), lead.unknowns.end(),
                        std::back_inserter(step.unknowns), is_earlier);
    const bool fits =
        step.unknowns.size() + lead.unknowns.size() == top.unknowns.size() &&
        (top.coefficient % lead.coefficient == 0 || (top.unknowns.empty() && step.coefficient != 0));
    const Polynomial taken(std::vector{fits ? step : top});
    Polynomial& part = fits ? division.quotient : division.remainder;
    part = part + taken;
    rest = rest - (fits ? taken * divisor : taken);
  }
  return division;
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  std::vector<Term> terms = a.terms_;
  terms.insert(terms.end(), b.terms_.begin(), b.terms_.end());
  return Polynomial(std::move(terms));
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  std::vector<Term> terms;
  for (const Term& left : a.terms_) {
    for (const Term& right : b.terms_) {
      Term& product = terms.emplace_back(Term{{}, checked_product(left.coefficient, right.coefficient)});
      std::merge(left.unknowns.begin(), left.unknowns.end(), right.unknowns.begin(), right.unknowns.end(),
                 std::back_inserter(product.unknowns), is_earlier);
    }
  }
  return Polynomial(std::move(terms));
}

std::string to_string(const Polynomial& polynomial) {
  std::string text;
  for (const Term& term : polynomial.terms()) {
    if (term.coefficient < 0 || !text.empty())
      text += term.coefficient > 0 ? " + " : text.empty() ? "-" : " - ";
    std::string product = term.unknowns.empty() || std::abs(term.coefficient) != 1
                              ? std::to_string(std::abs(term.coefficient))
                              : "";
    for (const Unknown* unknown : term.unknowns) {
      if (!product.empty()) product += '*';
      product += unknown->symbol >= 0 ? fmt::format("s{}", unknown->symbol)
                                      : fmt::format("floor({}, {})", formula_of(unknown->dividend),
                                                    formula_of(unknown->divisor));
    }
    text += product;
  }
  return text.empty() ? "0" : text;
}

}  // namespace ingot
