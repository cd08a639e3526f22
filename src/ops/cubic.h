#pragma once

#include <array>

#include "ops/algebra.h"

namespace ingot::ops {

/// Keys' cubic kernel, at distances up to 1 and from 1 to 2.
template <class Number>
Number cubic_near(Number x, double a) {
  return (x * (a + 2) - (a + 3)) * x * x + 1;
}
template <class Number>
Number cubic_far(Number x, double a) {
  return ((x * a - 5 * a) * x + 8 * a) * x - 4 * a;
}
template <class Number>
std::array<Number, 4> cubic_weights(Number fraction) {
  constexpr double kSharpness = -0.75;
  return {cubic_far(fraction + 1, kSharpness), cubic_near(fraction, kSharpness),
          cubic_near(1 - fraction, kSharpness), cubic_far(2 - fraction, kSharpness)};
}

}  // namespace ingot::ops
