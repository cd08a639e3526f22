#pragma once

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "core/sizes/size.h"

// The algebra behind Size.
namespace ingot {

/// A polynomial has overflowed or grown too long. The sizes that it came from are then pinned instead.
class TooComplex : public std::exception {};

/// What a polynomial is over: a symbol, or a quotient that does not come out even. Each exists once.
struct Unknown {
  /// Negative for floor(dividend / divisor).
  int symbol = -1;
  Size dividend;
  Size divisor;
  int64_t lowest = 0;
  int64_t highest = 0;
  /// Quotients of quotients lie deeper.
  int depth = 0;
  std::size_t hash = 0;

  int64_t at(SizeValues values) const;
};

/// With integer coefficients, in a normal form that does not depend on the order in which it was built.
class Polynomial {
 public:
  struct Term {
    /// In order, with repeats for powers.
    std::vector<const Unknown*> unknowns;
    int64_t coefficient;
    bool operator==(const Term&) const = default;
  };

  Polynomial(int64_t constant = 0);  // NOLINT(google-explicit-constructor)
  explicit Polynomial(const Unknown& unknown) : terms_{{{&unknown}, 1}} {}
  static Polynomial of(Size size);

  /// The highest degree first. None has a coefficient of 0.
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty() || terms_.front().unknowns.empty(); }
  int64_t offset() const;
  /// The greatest common divisor of the coefficients.
  int64_t content() const;
  /// The unknowns that every term has.
  Polynomial common_unknowns() const;
  std::size_t hash() const;
  int64_t at(SizeValues values) const;

  int64_t lowest() const;
  int64_t highest() const { return -(*this * -1).lowest(); }
  /// Unlike `lowest`, this knows how a quotient relates to its dividend.
  bool is_never_negative() const;

  /// dividend = quotient * divisor + remainder
  struct Division;
  Division divided_by(const Polynomial& divisor) const;

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  bool operator==(const Polynomial&) const = default;

 private:
  explicit Polynomial(std::vector<Term> terms);
  bool is_never_negative(int& steps_left) const;

  std::vector<Term> terms_;
};

struct Polynomial::Division {
  Polynomial quotient;
  Polynomial remainder;
};

std::string to_string(const Polynomial& polynomial);

class SizeTrace;

/// What a Size that is not constant refers to. Each exists once in its trace, and never changes.
struct Formula {
  Polynomial polynomial;
  SizeTrace* trace;
  std::size_t hash;
  int64_t lowest;
  int64_t highest;
  int64_t typical;
  /// How many unknowns it takes to evaluate.
  int64_t cost;
};

}  // namespace ingot
