#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "core/types.h"

namespace ingot {

struct Formula;

/// What each symbol of a SizeTrace stands for in one call.
using SizeValues = std::span<const int64_t>;

/// An integer that may be another in the next call: a formula over the symbols of a SizeTrace, beside the
/// value that it has in the call being traced.
///
/// It can be used like a number. A comparison that the symbols' ranges do not decide leaves a guard in the
/// trace, and so does a conversion to int64_t, which pins it to one value. Whatever is built from sizes is
/// thus right for every call that meets the guards. Code that only looks for a shortcut should ask `typical`
/// or the functions at the end of this file, which leave none.
class Size {
 public:
  Size() = default;
  template <std::integral Number>
  Size(Number value) : value_(static_cast<int64_t>(value)) {}          // NOLINT(google-explicit-constructor)
  operator int64_t() const { return is_constant() ? value_ : pin(); }  // NOLINT(google-explicit-constructor)

  bool is_constant() const { return formula_ == nullptr; }
  int64_t at(SizeValues values) const;
  /// Its value in the traced call, for messages.
  int64_t traced() const { return value_; }
  /// A value to make choices by, which is the same whichever call of the range is traced. Unless the size is
  /// constant, it is at least 1.
  int64_t typical() const;
  /// Bounds over the whole range.
  int64_t lowest() const;
  int64_t highest() const;
  /// The largest number that divides it in every call. 0 for the constant 0.
  int64_t granule() const;
  /// The formula's constant term.
  int64_t offset() const;

  /// Equal for equal formulas, in any trace.
  std::size_t hash() const;
  auto fields() const { return std::tuple(value_, reinterpret_cast<std::uintptr_t>(formula_)); }

  Size operator-() const { return combine(Operation::Subtract, 0, *this); }
  Size& operator+=(Size other) { return *this = combine(Operation::Add, *this, other); }
  Size& operator-=(Size other) { return *this = combine(Operation::Subtract, *this, other); }
  Size& operator*=(Size other) { return *this = combine(Operation::Multiply, *this, other); }
  Size& operator/=(Size other);

  // For the functions below.
  enum class Operation : std::uint8_t { Add, Subtract, Multiply, FloorDivide };
  static Size combine(Operation operation, Size a, Size b);
  static bool is_less(Size a, Size b) { return are_constant(a, b) ? a.value_ < b.value_ : guard_less(a, b); }
  static bool is_equal(Size a, Size b) {
    return a.formula_ == b.formula_ ? a.value_ == b.value_ : guard_equal(a, b);
  }
  static bool are_constant(Size a, Size b) { return a.is_constant() && b.is_constant(); }
  const Formula* formula() const { return formula_; }

 private:
  friend class SizeTrace;
  Size(int64_t value, const Formula* formula) : value_(value), formula_(formula) {}
  int64_t pin() const;
  static Size combine_formulas(Operation operation, Size a, Size b);
  static bool guard_less(Size a, Size b);
  static bool guard_equal(Size a, Size b);

  int64_t value_ = 0;
  /// Belongs to the trace, which must outlive it.
  const Formula* formula_ = nullptr;
};

inline Size Size::combine(Operation operation, Size a, Size b) {
  if (!are_constant(a, b)) return combine_formulas(operation, a, b);
  switch (operation) {
    case Operation::Add: return a.value_ + b.value_;
    case Operation::Subtract: return a.value_ - b.value_;
    case Operation::Multiply: return a.value_ * b.value_;
    case Operation::FloorDivide: break;
  }
  return a.value_ / b.value_ - (a.value_ % b.value_ < 0 ? 1 : 0);
}

/// A size with a size or an integer. Templates match better than the built-in operators, which would pin.
template <class A, class B>
concept SizeOperands = (std::same_as<A, Size> && (std::same_as<B, Size> || std::integral<B>)) ||
                       (std::integral<A> && std::same_as<B, Size>);

/// The divisor is positive.
inline Size floor_div(Size a, Size b) { return Size::combine(Size::Operation::FloorDivide, a, b); }

#define INGOT_SIZE_FUNCTION(Result, name, ...)                 \
  template <class A, class B>                                  \
  requires SizeOperands<A, B> Result name(A first, B second) { \
    const Size a = first;                                      \
    const Size b = second;                                     \
    return __VA_ARGS__;                                        \
  }
INGOT_SIZE_FUNCTION(bool, operator==, Size::is_equal(a, b))
INGOT_SIZE_FUNCTION(bool, operator!=, !Size::is_equal(a, b))
INGOT_SIZE_FUNCTION(bool, operator<, Size::is_less(a, b))
INGOT_SIZE_FUNCTION(bool, operator>, Size::is_less(b, a))
INGOT_SIZE_FUNCTION(bool, operator<=, !Size::is_less(b, a))
INGOT_SIZE_FUNCTION(bool, operator>=, !Size::is_less(a, b))
INGOT_SIZE_FUNCTION(Size, operator+, Size::combine(Size::Operation::Add, a, b))
INGOT_SIZE_FUNCTION(Size, operator-, Size::combine(Size::Operation::Subtract, a, b))
INGOT_SIZE_FUNCTION(Size, operator*, Size::combine(Size::Operation::Multiply, a, b))
INGOT_SIZE_FUNCTION(Size, operator/, Size(a) /= b)
INGOT_SIZE_FUNCTION(Size, operator%, Size::are_constant(a, b) ? Size(a.traced() % b.traced()) : a - a / b * b)
INGOT_SIZE_FUNCTION(Size, ceil_div, floor_div(a + b - 1, b))
INGOT_SIZE_FUNCTION(Size, round_up, floor_div(a + b - 1, b) * b)
#undef INGOT_SIZE_FUNCTION

/// Truncates, as for integers.
inline Size& Size::operator/=(Size other) {
  if (are_constant(*this, other)) return *this = value_ / other.value_;
  const bool is_negative = *this < 0;
  const bool is_by_negative = other < 0;
  const Size quotient = floor_div(is_negative ? -*this : *this, is_by_negative ? -other : other);
  return *this = is_negative != is_by_negative ? -quotient : quotient;
}

/// As "2*s0 + 1".
std::string formula_of(Size size);

// These leave no guard. They say yes only to what holds over the whole range, and may miss some of that.

inline bool is_same(Size a, Size b) { return a.formula() == b.formula() && a.traced() == b.traced(); }
bool is_always_less(Size a, Size b);
/// `dividend / divisor`, if that leaves no remainder. The divisor is positive.
std::optional<Size> exact_quotient(Size dividend, Size divisor);
inline bool is_multiple(Size dividend, Size divisor) { return exact_quotient(dividend, divisor).has_value(); }
/// A positive size that divides both, of which `positive` is one. For constants, the greatest.
Size common_divisor(Size any, Size positive);

/// An order that is the numbers' own among constants, and in which only the same sizes tie.
struct SizeOrder {
  bool operator()(Size a, Size b) const;
};

}  // namespace ingot

/// Messages show the value.
template <>
struct fmt::formatter<ingot::Size> : fmt::formatter<std::int64_t> {
  auto format(ingot::Size size, fmt::format_context& context) const {
    return fmt::formatter<std::int64_t>::format(size.traced(), context);
  }
};
