#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/sizes/sizes.h"

namespace ingot::schedule {

struct Atom;

/// Both ends included.
struct Range {
  Size low;
  Size high;
};

/// An integer expression in normal form: a constant plus multiples of distinct atoms, in a fixed order.
/// Division rounds down. The operators simplify with what they know of each atom's range, so that a chain of
/// reshapes and permutes comes out as plain strides whenever it is one. They leave no guard on a size, except
/// on its sign.
class Index {
 public:
  struct Term {
    std::shared_ptr<const Atom> atom;
    Size factor;
  };

  Index() = default;
  template <std::integral Number>
  Index(Number constant) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  Index(Size constant) : constant_(constant) {}    // NOLINT(google-explicit-constructor)
  /// Runs over [0, extent).
  static Index variable(int id, Size extent);
  /// The value of an expression of the kernel's body, known to lie in [0, extent).
  static Index computed(int expr, Size extent);
  static Index of(const Term& term);

  Size constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }
  Range range() const;
  /// The largest number that divides every factor, and what varies of the constant; 0 if there is neither.
  int64_t common_factor() const;
  /// Bit `id` is set for each variable that occurs, not counting those behind computed atoms.
  std::uint32_t variables() const;
  /// The step per unit of a variable, unless the variable occurs inside a quotient or remainder.
  std::optional<Size> stride_of(int variable) const;
  /// Calls `visit` for every atom, at any depth.
  void for_each_atom(const std::function<void(const Atom&)>& visit) const;
  /// Replaces each variable and computed atom with what `replace` gives, and simplifies again. With `values`,
  /// sizes become the constants that they are there.
  Index substitute(const std::function<Index(const Atom&)>& replace,
                   std::optional<SizeValues> values = {}) const;
  bool has_constant_sizes() const;
  std::size_t hash() const;
  auto fields() const { return std::tie(constant_, terms_); }

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  friend Index operator*(const Index& a, Size factor);
  /// The divisor is positive.
  friend Index operator/(const Index& a, Size divisor);
  friend Index operator%(const Index& a, Size divisor);
  friend bool operator==(const Index& a, const Index& b);

 private:
  friend class IndexAlgebra;
  Size constant_;
  std::vector<Term> terms_;
};

struct Atom {
  enum class Kind : std::uint8_t { Variable, Computed, Quotient, Remainder };
  Kind kind = Kind::Variable;
  int id = 0;        // of the variable, or the ExprId of the computed value
  Index dividend;    // of a quotient or remainder; never negative
  Size divisor = 1;  // likewise
  Range range;
  std::uint32_t variables = 0;
  std::size_t hash = 0;
};

std::string to_string(const Index& index);

}  // namespace ingot::schedule
