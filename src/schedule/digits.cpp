#include "schedule/digits.h"

#include <algorithm>

namespace ingot::schedule {

std::optional<DigitMap::Digit> DigitMap::as_digit(const Index::Term& term) {
  const Atom* atom = term.atom.get();
  Digit digit{.place = 1, .radix = atom->range.high + 1, .factor = term.factor};
  for (const Atom::Kind wrapper : {Atom::Kind::Remainder, Atom::Kind::Quotient}) {
    if (atom->kind != wrapper) continue;
    const Index& inner = atom->dividend;
    if (inner.terms().size() != 1 || !is_same(inner.terms()[0].factor, 1) || !is_same(inner.constant(), 0))
      return std::nullopt;
    if (wrapper == Atom::Kind::Quotient) digit.place = atom->divisor;
    atom = inner.terms()[0].atom.get();
  }
  if (atom->kind != Atom::Kind::Variable) return std::nullopt;
  digit.variable = atom->id;
  return digit;
}

std::optional<DigitMap> DigitMap::of(const Index& index, const Kernel& kernel, Size element_count) {
  if (!is_same(index.constant(), 0)) return std::nullopt;
  DigitMap map;
  map.extents_ = kernel.extents;
  std::vector<Digit>& digits = map.digits_;
  for (const Index::Term& term : index.terms()) {
    const std::optional<Digit> digit = as_digit(term);
    if (!digit || !is_multiple(kernel.extents[digit->variable], digit->place * digit->radix))
      return std::nullopt;
    digits.push_back(*digit);
  }

  std::sort(digits.begin(), digits.end(),
            [](const Digit& a, const Digit& b) { return SizeOrder{}(a.factor, b.factor); });
  Size covered = 1;
  for (const Digit& digit : digits) {
    if (!is_same(digit.factor, covered)) return std::nullopt;
    covered *= digit.radix;
  }
  if (!is_same(covered, element_count)) return std::nullopt;

  std::sort(digits.begin(), digits.end(), [](const Digit& a, const Digit& b) {
    return a.variable != b.variable ? a.variable < b.variable : SizeOrder{}(a.place, b.place);
  });
  const auto overlap = [](const Digit& low, const Digit& high) {
    return low.variable == high.variable && !is_multiple(high.place, low.place * low.radix);
  };
  if (std::adjacent_find(digits.begin(), digits.end(), overlap) != digits.end()) return std::nullopt;
  return map;
}

Size DigitMap::repeats(Variable variable) const {
  Size count = extents_[variable];
  for (const Digit& digit : digits_) {
    if (digit.variable == variable) count /= digit.radix;
  }
  return count;
}

Index DigitMap::solve(Variable variable, const Index& element, const Index& repeat) const {
  Index value;
  Size place = 1;
  Size repeat_place = 1;
  const auto fill_gap_up_to = [&](Size next_place) {
    const Size radix = next_place / place;
    value = value + repeat / repeat_place % radix * place;
    repeat_place *= radix;
  };
  for (const Digit& digit : digits_) {
    if (digit.variable != variable) continue;
    fill_gap_up_to(digit.place);
    value = value + element / digit.factor % digit.radix * digit.place;
    place = digit.place * digit.radix;
  }
  fill_gap_up_to(extents_[variable]);
  return value;
}

}  // namespace ingot::schedule
