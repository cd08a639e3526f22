#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/sizes/polynomial.h"

namespace ingot {

/// The values of a symbol that one plan is for.
struct SymbolRange {
  int64_t lowest;
  int64_t highest;
  bool operator==(const SymbolRange&) const = default;
};

/// A comparison that went one way while a plan was made, and must go that way in each call of it.
struct Guard {
  enum class Relation : std::uint8_t { Less, NotLess, Equal, NotEqual };
  Size left;
  Relation relation;
  Size right;

  bool holds(SizeValues values) const;
};

/// The calls that a plan serves.
struct SizeDomain {
  std::vector<SymbolRange> ranges;
  std::vector<Guard> guards;

  /// Allocates nothing.
  bool admits(SizeValues values) const;
};

std::string to_string(const SizeDomain& domain);

/// Owns the formulas of the sizes that one plan is made from, and collects their guards. Safe to use from any
/// thread.
class SizeTrace {
 public:
  SizeTrace() = default;
  SizeTrace(const SizeTrace&) = delete;
  SizeTrace& operator=(const SizeTrace&) = delete;

  /// The next symbol, whose typical value is its highest. A range of one value gives a constant.
  Size add_symbol(int64_t value, SymbolRange range);
  /// As far as the guards go now.
  SizeDomain domain() const;
  std::vector<int64_t> traced_values() const;
  std::vector<int64_t> typical_values() const;
  /// Whether the guards leave it only its traced value, so that a plan would be better made with a constant.
  bool is_pinned(int symbol) const;

  // The work behind Size, for operands of which at least one is this trace's.
  Size combine(Size::Operation operation, Size a, Size b);
  int64_t pin(Size size);
  bool guard_less(Size a, Size b);
  bool guard_equal(Size a, Size b);
  bool is_always_less(Size a, Size b);
  std::optional<Size> exact_quotient(Size dividend, Size divisor);
  Size common_divisor(Size any, Size positive);

 private:
  enum class Question : std::uint8_t {
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    IsAlwaysLess,
    ExactQuotient,
    CommonDivisor,
    GuardLess,
    GuardEqual,
  };
  struct Key {
    Question question;
    Size a;
    Size b;
    bool operator==(const Key& other) const {
      return question == other.question && is_same(a, other.a) && is_same(b, other.b);
    }
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const;
  };

  /// A model asks the same few questions in every layer. Gives nothing where `answer` finds it TooComplex.
  template <class Answer>
  std::optional<Size> remembered(const Key& key, const Answer& answer);
  Size size_of(Polynomial polynomial);
  Size floor_quotient(const Polynomial& dividend, const Polynomial& divisor);
  const Unknown& quotient_unknown(Size dividend, Size divisor);
  void mark_pinned(Size size);

  mutable std::recursive_mutex mutex_;
  SizeDomain domain_;
  std::vector<int64_t> traced_;
  std::vector<int64_t> typical_;
  std::vector<bool> is_pinned_;
  std::deque<Unknown> symbols_;
  std::unordered_map<Key, Unknown, KeyHash> quotients_;
  std::unordered_multimap<std::size_t, Formula> formulas_;
  std::unordered_map<Key, std::optional<Size>, KeyHash> answers_;
};

}  // namespace ingot
