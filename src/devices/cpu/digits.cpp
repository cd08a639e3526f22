#include "devices/cpu/digits.h"

#include <algorithm>
#include <numeric>
#include <optional>

namespace ingot::cpu {

using schedule::Atom;
using schedule::Index;

namespace {

struct DigitSplit {
  std::size_t digit;
  int64_t base;
};

std::optional<DigitSplit> find_split(const std::vector<Digit>& digits, const std::vector<Index>& indices) {
  std::optional<DigitSplit> found;
  const auto consider = [&](const Atom& atom) {
    for (const Index::Term& term : atom.dividend.terms()) {
      for (std::size_t digit = 0; digit < digits.size() && !found; ++digit) {
        if (term.atom->kind != Atom::Kind::Variable || term.atom->id != digits[digit].variable) continue;
        const int64_t period = atom.divisor / common_divisor(term.factor, atom.divisor);
        const int64_t base = std::gcd(period, digits[digit].extent);
        if (base > 1 && base < digits[digit].extent) found = {digit, base};
      }
    }
  };
  for (std::size_t i = 0; i < indices.size() && !found; ++i) indices[i].for_each_atom(consider);
  return found;
}

}  // namespace

std::vector<Index> indices_under(const schedule::Body& body, const std::vector<schedule::ExprId>& roots) {
  const std::vector<bool> used = body.reachable(roots);
  std::vector<Index> indices;
  for (schedule::ExprId id = 0; id < body.size(); ++id) {
    if (used[id] && !body[id].index.is_constant()) indices.push_back(body[id].index);
  }
  return indices;
}

std::vector<Digit> split_into_digits(std::vector<Digit> digits, std::vector<Index> indices) {
  for (int fresh = schedule::kVariableCount; fresh < schedule::kMaxVariables; ++fresh) {
    const std::optional<DigitSplit> split = find_split(digits, indices);
    if (!split) break;
    Digit& high = digits[split->digit];
    high.extent /= split->base;
    const Digit low{fresh, split->base, high.origin};
    const Index whole =
        Index::variable(high.variable, high.extent) * low.extent + Index::variable(fresh, low.extent);
    for (Index& index : indices) {
      index = index.substitute([&](const Atom& atom) {
        if (atom.kind == Atom::Kind::Computed) return Index::computed(atom.id, atom.range.high + 1);
        return atom.id == high.variable ? whole : Index::variable(atom.id, atom.range.high + 1);
      });
    }
    digits.insert(digits.begin() + static_cast<std::ptrdiff_t>(split->digit) + 1, low);
  }
  return digits;
}

Index join_digits(const std::vector<Digit>& digits, schedule::Variable origin) {
  Index whole;
  for (const Digit& digit : digits) {
    if (digit.origin == origin) whole = whole * digit.extent + Index::variable(digit.variable, digit.extent);
  }
  return whole;
}

}  // namespace ingot::cpu
