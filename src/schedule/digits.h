#pragma once

#include <optional>
#include <vector>

#include "schedule/plan.h"

namespace ingot::schedule {

/// An index that reaches each element of a buffer by rearranging the digits of a kernel's variables, as every
/// chain of reshapes, permutes and broadcasts does. Such an index can be solved for the variables.
class DigitMap {
 public:
  static std::optional<DigitMap> of(const Index& index, const Kernel& kernel, int64_t element_count);

  /// How many values of `variable` give each element.
  int64_t repeats(Variable variable) const;
  /// The value of `variable` that gives `element`. `repeat`, in [0, repeats), picks among several.
  Index solve(Variable variable, const Index& element, const Index& repeat = 0) const;

 private:
  /// variable / place % radix, which adds `factor` to the index per unit.
  struct Digit {
    int variable;
    int64_t place;
    int64_t radix;
    int64_t factor;
  };
  static std::optional<Digit> as_digit(const Index::Term& term);

  std::vector<Digit> digits_;  // by variable, then place
  std::array<int64_t, kVariableCount> extents_{};
};

}  // namespace ingot::schedule
