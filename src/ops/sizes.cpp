#include "ops/sizes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "core/fail.h"
#include "core/limits.h"

namespace ingot::ops {
namespace {

using TermKind = SizeTerm::Kind;

double apply_term(TermKind kind, double a, double b) {
  const bool divides = kind == TermKind::FloorDivide || kind == TermKind::Modulo || kind == TermKind::Divide;
  if (std::isnan(a) || std::isnan(b) || (divides && b == 0)) return std::numeric_limits<double>::quiet_NaN();
  switch (kind) {
    case TermKind::Add: return a + b;
    case TermKind::Subtract: return a - b;
    case TermKind::Multiply: return a * b;
    case TermKind::FloorDivide: return std::floor(a / b);
    case TermKind::Modulo: return a - std::floor(a / b) * b;
    case TermKind::Divide: return a / b;
    case TermKind::Power: return std::pow(a, b);
    case TermKind::Min: return std::min(a, b);
    case TermKind::Max: return std::max(a, b);
    case TermKind::Equal: return a == b ? 1 : 0;
    case TermKind::NotEqual: return a != b ? 1 : 0;
    case TermKind::Less: return a < b ? 1 : 0;
    case TermKind::LessEqual: return a <= b ? 1 : 0;
    case TermKind::And: return a != 0 && b != 0 ? 1 : 0;
    case TermKind::Or: return a != 0 || b != 0 ? 1 : 0;
    case TermKind::Not: return a == 0 ? 1 : 0;
    case TermKind::Floor: return std::floor(a);
    case TermKind::Ceil: return std::ceil(a);
    case TermKind::Trunc: return std::trunc(a);
    case TermKind::Round: return std::nearbyint(a);
    case TermKind::Number:
    case TermKind::Symbol: break;
  }
  return a;
}

/// How tightly an operation binds in Python.
enum class Binding : std::uint8_t { Or, And, Comparison, Sum, Product, Call };

struct Notation {
  std::string_view text;
  Binding binding = Binding::Call;
};

Notation notation_of(TermKind kind) {
  switch (kind) {
    case TermKind::Add: return {"+", Binding::Sum};
    case TermKind::Subtract: return {"-", Binding::Sum};
    case TermKind::Multiply: return {"*", Binding::Product};
    case TermKind::FloorDivide: return {"//", Binding::Product};
    case TermKind::Modulo: return {"%", Binding::Product};
    case TermKind::Divide: return {"/", Binding::Product};
    case TermKind::Power: return {"pow"};
    case TermKind::Min: return {"min"};
    case TermKind::Max: return {"max"};
    case TermKind::Equal: return {"==", Binding::Comparison};
    case TermKind::NotEqual: return {"!=", Binding::Comparison};
    case TermKind::Less: return {"<", Binding::Comparison};
    case TermKind::LessEqual: return {"<=", Binding::Comparison};
    case TermKind::And: return {"and", Binding::And};
    case TermKind::Or: return {"or", Binding::Or};
    case TermKind::Not: return {"not"};
    case TermKind::Floor: return {"floor"};
    case TermKind::Ceil: return {"ceil"};
    case TermKind::Trunc: return {"int"};
    case TermKind::Round: return {"round"};
    case TermKind::Number:
    case TermKind::Symbol: break;
  }
  return {};
}

struct Phrase {
  std::string text;
  Binding binding = Binding::Call;

  std::string enclosed_if(bool is_loose) const { return is_loose ? "(" + text + ")" : text; }
};

Phrase join_phrases(const Notation& notation, const Phrase& left, const Phrase& right) {
  if (notation.binding == Binding::Call)
    return {fmt::format("{}({}, {})", notation.text, left.text, right.text)};
  return {fmt::format("{} {} {}", left.enclosed_if(left.binding < notation.binding), notation.text,
                      right.enclosed_if(right.binding <= notation.binding)),
          notation.binding};
}

}  // namespace

double evaluate(const SizeExpression& expression, const DeclaredSizes& sizes, const SymbolValues& values) {
  std::array<double, limits::kSizeTerms> stack;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::size_t height = 0;
  for (const SizeTerm& term : expression) {
    if (term.operand_count() == 0) {
      stack[height++] =
          term.kind == TermKind::Number ? term.number : values.value_of(sizes.symbols[term.symbol]);
      continue;
    }
    const double second = term.operand_count() == 2 ? stack[--height] : 0;
    stack[height - 1] = apply_term(term.kind, stack[height - 1], second);
  }
  return stack.front();
}

std::string describe(const SizeExpression& expression, const DeclaredSizes& sizes) {
  std::vector<Phrase> stack;
  for (const SizeTerm& term : expression) {
    if (term.kind == TermKind::Number) {
      stack.push_back({fmt::format("{}", term.number)});
    } else if (term.kind == TermKind::Symbol) {
      stack.push_back({sizes.symbols[term.symbol].name});
    } else if (term.operand_count() == 1) {
      stack.back() = {fmt::format("{}({})", notation_of(term.kind).text, stack.back().text)};
    } else {
      const Phrase right = std::move(stack.back());
      stack.pop_back();
      stack.back() = join_phrases(notation_of(term.kind), stack.back(), right);
    }
  }
  return stack.front().text;
}

}  // namespace ingot::ops
