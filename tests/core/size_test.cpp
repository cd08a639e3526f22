#include <gtest/gtest.h>

#include <array>

#include "core/sizes/trace.h"
#include "support/sample.h"

namespace ingot::testing {
namespace {

class Symbols : public ::testing::Test {
 protected:
  bool admits(int64_t at_n, int64_t at_m) const { return trace.domain().admits(std::array{at_n, at_m}); }

  SizeTrace trace;
  Size n = trace.add_symbol(47, {33, 128});
  Size m = trace.add_symbol(3, {2, 4});
};

TEST_F(Symbols, HaveOneFormulaHoweverItIsReached) {
  EXPECT_TRUE(is_same((n + 1) * (n - 1), n * n - 1));
  EXPECT_TRUE(is_same(n * m * 12 / m / 4, 3 * n));
  EXPECT_TRUE(is_same(n / 2 / 2, n / 4));
  EXPECT_TRUE(is_same((8 * n + 3) % 4, 3));
  EXPECT_EQ(formula_of(2 * n * m - m + 1), "2*s0*s1 - s1 + 1");
  EXPECT_TRUE(trace.domain().guards.empty());
}

TEST_F(Symbols, NeedNoGuardForWhatTheirRangesDecide) {
  EXPECT_TRUE(n > m);
  EXPECT_TRUE(n * m > n);
  EXPECT_TRUE(n != 1);
  EXPECT_TRUE(round_up(n, 16) >= n);
  EXPECT_TRUE(n / 2 < n);
  EXPECT_TRUE(trace.domain().guards.empty());
  EXPECT_TRUE(admits(33, 2) && admits(128, 4));
  EXPECT_FALSE(admits(32, 2) || admits(129, 2) || admits(47, 5));
}

TEST_F(Symbols, AreHeldToEachComparison) {
  EXPECT_TRUE(n < 64);
  EXPECT_TRUE(n % 2 == 1);
  EXPECT_TRUE(admits(63, 2));
  EXPECT_FALSE(admits(65, 2) || admits(62, 2));
  EXPECT_FALSE(trace.is_pinned(0));
}

TEST_F(Symbols, ArePinnedByBecomingNumbers) {
  EXPECT_EQ(int64_t{2 * m}, 6);
  EXPECT_TRUE(trace.is_pinned(1));
  EXPECT_FALSE(trace.is_pinned(0));
  EXPECT_TRUE(admits(100, 3));
  EXPECT_FALSE(admits(100, 4));
}

TEST_F(Symbols, ArePinnedWhereAFormulaCouldOverflow) {
  Size power = 1;
  for (int i = 0; i < 35; ++i) power *= m;
  EXPECT_EQ(power.traced(), 50'031'545'098'999'707);
  EXPECT_FALSE(admits(47, 4));
}

/// Random arithmetic with branches, and all that the guard-free questions claim on the way.
struct Computation {
  Computation(std::uint64_t seed, Size n, Size m) : values{n, m, 1} {
    Random random(seed);
    for (int step = 0; step < 8; ++step) {
      const Size a = values[random.below(std::ssize(values))];
      const Size b =
          random.one_in(2) ? values[random.below(std::ssize(values))] : Size(random.between(-3, 9));
      values.push_back(applied(random.below(8), a, b));
    }
  }

  static Size applied(int operation, Size a, Size b) {
    switch (operation) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * b < 100'000 && a * b > -100'000 ? a * b : a;
      case 3: return b != 0 ? a / b : a;
      case 4: return b != 0 ? a % b : a;
      case 5: return b > 0 ? floor_div(a, b) : a;
      case 6: return b > 0 ? round_up(a, b) : a;
      default: return a < b ? a : b;
    }
  }

  std::vector<Size> values;
};

void expect_claims_hold(Size a, Size b, SizeValues at) {
  ASSERT_TRUE(!is_always_less(a, b) || a.at(at) < b.at(at)) << formula_of(a) << " and " << formula_of(b);
  if (b.lowest() < 1) return;
  const std::optional<Size> quotient = exact_quotient(a, b);
  ASSERT_TRUE(!quotient || quotient->at(at) * b.at(at) == a.at(at));
  const int64_t divisor = common_divisor(a, b).at(at);
  ASSERT_TRUE(divisor > 0 && a.at(at) % divisor == 0 && b.at(at) % divisor == 0);
}

TEST(Sizes, AgreeWithIntegersWhereverTheGuardsHold) {
  constexpr std::uint64_t kSeeds = 400;
  std::uint64_t admitted = 0;
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    Random random(~seed);
    SizeTrace trace;
    const Size n = trace.add_symbol(random.between(5, 32), {5, 32});
    const Computation traced(seed, n, trace.add_symbol(random.between(2, 4), {2, 4}));
    const SizeDomain domain = trace.domain();
    for (int64_t point = 0; point < int64_t{28} * 3; ++point) {
      const std::array at{5 + point / 3, 2 + point % 3};
      if (!domain.admits(at)) continue;
      ++admitted;
      const Computation plain(seed, at[0], at[1]);
      for (std::size_t i = 0; i < plain.values.size(); ++i) {
        const Size size = traced.values[i];
        const int64_t value = plain.values[i];
        ASSERT_EQ(size.at(at), value) << "seed " << seed << ": " << formula_of(size);
        ASSERT_TRUE(size.lowest() <= value && value <= size.highest()) << formula_of(size);
        ASSERT_TRUE(value == 0 || value % size.granule() == 0) << formula_of(size);
        ASSERT_NO_FATAL_FAILURE(expect_claims_hold(size, traced.values[random.below(11)], at));
      }
    }
  }
  EXPECT_GT(admitted, 40 * kSeeds);
}

}  // namespace
}  // namespace ingot::testing
