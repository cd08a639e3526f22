#pragma once

#include <optional>
#include <vector>

#include "schedule/plan.h"

namespace ingot::schedule {

/// An index that reaches each element of a buffer by rearranging the digits of a kernel's variables, as every
/// chain of reshapes, permutes and broadcasts does. Such an index can be solved for the variables.
class DigitMap {
 public:
  static std::optional<DigitMap> of(const Index& index, const Kernel& kernel, Size element_count);

  /// How many values of `variable` give each element.
  Size repeats(Variable variable) const;
  /// The value of `variable` that gives `element`. `repeat`, in [0, repeats), picks among several.
  Index solve(Variable variable, const Index& element, const Index& repeat = 0) const;

 private:
  /// variable / place % radix, which adds `factor` to the index per unit.
  struct Digit {
    int variable;
    Size place;
    Size radix;
    Size factor;
  };
  static std::optional<Digit> as_digit(const Index::Term& term);

  std::vector<Digit> digits_;  // by variable, then place
  std::array<Size, kVariableCount> extents_{};
};

}  // namespace ingot::schedule
