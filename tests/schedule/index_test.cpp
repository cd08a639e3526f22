#include "schedule/index.h"

#include <gtest/gtest.h>

#include "schedule/inliner.h"
#include "support/sample.h"

namespace ingot::schedule {
namespace {

int64_t value_at(const Index& index, int64_t x, int64_t y) {
  return index.substitute([&](const Atom& atom) -> Index { return atom.id == 0 ? x : y; }).constant();
}

/// An index, and the same formula in plain arithmetic.
struct Formula {
  Index index;
  std::function<int64_t(int64_t, int64_t)> plain;
};

Formula random_formula(testing::Random& random, int depth, int64_t x_extent, int64_t y_extent) {
  if (depth == 0) {
    if (random.one_in(2)) return {Index::variable(0, x_extent), [](int64_t x, int64_t) { return x; }};
    return {Index::variable(1, y_extent), [](int64_t, int64_t y) { return y; }};
  }
  const Formula a = random_formula(random, depth - 1, x_extent, y_extent);
  const auto n = random.pick<int64_t>({1, 2, 3, 4, 6, 8, 12});
  const auto floor_mod = [n](int64_t value) { return (value % n + n) % n; };
  switch (random.below(6)) {
    case 0: return {a.index * n, [=](int64_t x, int64_t y) { return a.plain(x, y) * n; }};
    case 1: return {Index(n) - a.index, [=](int64_t x, int64_t y) { return n - a.plain(x, y); }};
    case 2:
      return {a.index / n,
              [=](int64_t x, int64_t y) { return (a.plain(x, y) - floor_mod(a.plain(x, y))) / n; }};
    case 3: return {a.index % n, [=](int64_t x, int64_t y) { return floor_mod(a.plain(x, y)); }};
    case 4: return {a.index / n * n + a.index % n, a.plain};
    default: {
      const Formula b = random_formula(random, random.below(depth), x_extent, y_extent);
      return {a.index * n + b.index, [=](int64_t x, int64_t y) { return a.plain(x, y) * n + b.plain(x, y); }};
    }
  }
}

TEST(Index, SimplifyingKeepsEveryValueAndRange) {
  testing::Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const int64_t x_extent = random.between(1, 48);
    const int64_t y_extent = random.between(1, 8);
    const Formula formula = random_formula(random, 5, x_extent, y_extent);
    const Range range = formula.index.range();
    for (int sample = 0; sample < 8; ++sample) {
      const int64_t x = random.below(x_extent);
      const int64_t y = random.below(y_extent);
      const int64_t expected = formula.plain(x, y);
      ASSERT_EQ(value_at(formula.index, x, y), expected) << to_string(formula.index);
      ASSERT_TRUE(range.low <= expected && expected <= range.high) << to_string(formula.index);
    }
  }
}

TEST(Index, ReshapesCancel) {
  const Index position = Index::variable(0, 360);
  const Sizes first{3, 4, 5, 6};
  const Sizes second{10, 36};
  EXPECT_EQ(flatten(unflatten(flatten(unflatten(position, first), first), second), second), position);
}

TEST(Index, SplittingAVariableShowsContiguousLanes) {
  const Index lane = Index::variable(1, 8);
  const Coordinates at = unflatten(Index::variable(0, 45) * 8 + lane, Sizes{5, 3, 24});
  const Index transposed = flatten({at[1], at[0], at[2]}, {3, 5, 24});
  EXPECT_EQ(transposed.stride_of(1), 1);
  EXPECT_EQ((transposed - lane).common_factor() % 8, 0);
}

}  // namespace
}  // namespace ingot::schedule
