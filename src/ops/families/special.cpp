#include <array>
#include <cmath>
#include <numbers>

#include "ops/table.h"

// The gamma function's relatives, by Stirling's series. A recurrence first moves small arguments up to where
// it is accurate, and a reflection serves the negative ones.
namespace ingot::ops {
namespace {

constexpr int kStirlingShift = 8;
/// The Bernoulli numbers B2, B4, ...
constexpr std::array kBernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730};

/// The sum of B(n) / divisor(n) / z^(n - 2) over even n.
Value stirling_series(Value z, int (*divisor)(int)) {
  Value sum = full_like(z, 0);
  for (int term = kBernoulli.size(); term > 0; --term)
    sum = sum / (z * z) + kBernoulli[term - 1] / divisor(2 * term);
  return sum;
}

/// Pi times the distance to the nearest integer, which keeps a sine exact where that is large.
Value reduced_angle(Value x) { return (x - round(x)) * std::numbers::pi; }

Value log_gamma(Context& context, Value given) {
  const Value x = context.wide_float(given);
  const Value positive = where(x < 0, 1 - x, x);
  const Value is_small = positive < kStirlingShift;
  const Value z = where(is_small, positive + kStirlingShift, positive);
  // Each factor is taken over z, so that the large terms cancel before they are rounded.
  Value rising = positive / z;
  for (int step = 1; step < kStirlingShift; ++step) rising = rising * ((positive + step) / z);
  const Value result = (positive - 0.5) * log(z) - z + std::log(2 * std::numbers::pi) / 2 +
                       stirling_series(z, [](int n) { return n * (n - 1); }) / z -
                       where(is_small, log(rising), 0);
  const Value reflected = log(std::numbers::pi / abs(unary(ElementOp::Sin, reduced_angle(x)))) - result;
  return where(is_infinite(x), kInfinity,
               where(equal(x, 1) | equal(x, 2), 0, where(x < 0, reflected, result)));
}

Value digamma(Context& context, Value given) {
  const Value x = context.wide_float(given);
  const Value positive = where(x < 0, 1 - x, x);
  const Value z = positive + kStirlingShift;
  Value result = log(z) - 0.5 / z - stirling_series(z, [](int n) { return n; }) / (z * z);
  for (int step = kStirlingShift - 1; step > 0; --step) result = result - 1 / (positive + step);
  result = result - 1 / positive;
  const Value reflected = result - std::numbers::pi / unary(ElementOp::Tan, reduced_angle(x));
  return where(x < 0, where(equal(x, round(x)), kNaN, reflected), result);
}

}  // namespace

void add_special_operators(Table& table) {
  table.add("lgamma", log_gamma);
  table.add("digamma", digamma);
}

}  // namespace ingot::ops
