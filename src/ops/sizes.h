#pragma once

#include <string>

#include "ingot_internal/function.h"

// Evaluating and printing the expressions of DeclaredSizes.
namespace ingot::ops {

/// Gives the symbols their values in one call.
class SymbolValues {
 public:
  virtual double value_of(const Symbol& symbol) const = 0;

 protected:
  ~SymbolValues() = default;
};

/// These take well-formed expressions, as a reader leaves them. A division by zero gives NaN, which no
/// operation hides. Nothing is allocated.
double evaluate(const SizeExpression& expression, const DeclaredSizes& sizes, const SymbolValues& values);
/// As "2 * n + 1".
std::string describe(const SizeExpression& expression, const DeclaredSizes& sizes);

}  // namespace ingot::ops
