#include "text/sampling.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "support/each_device.h"

namespace ingot::text {
namespace {

// Enough for both sorts to go by groups, and no multiple of a group.
constexpr std::int64_t kVocabulary = 16'411;

/// A few likely tokens in different groups, over a tail that has a tenth of the probability.
std::vector<float> some_logits() {
  std::vector<float> logits(kVocabulary);
  for (std::size_t i = 0; i < logits.size(); ++i)
    logits[i] = -10.0F - static_cast<float>(i * 7919 % kVocabulary) / 8192;
  const std::map<int, float> likely{{16'410, 0.5F}, {0, 0.1F},     {511, -0.2F},
                                    {512, -0.6F},   {9000, -1.1F}, {9001, -1.7F}};
  for (const auto& [token, logit] : likely) logits[token] = logit;
  return logits;
}

/// The filters one after another, as they are defined.
std::vector<double> chances_of(const std::vector<float>& logits, const std::set<int>& seen,
                               const Sampling& sampling) {
  std::vector<double> scores(logits.begin(), logits.end());
  for (const int token : seen)
    scores[token] *= scores[token] < 0 ? sampling.repetition_penalty : 1 / sampling.repetition_penalty;
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int token) { return scores[token]; });
  if (sampling.top_k > 0) order.resize(sampling.top_k);
  const auto weight = [&](int token) {
    return std::exp((scores[token] - scores[order[0]]) / sampling.temperature);
  };
  double total = 0;
  for (const int token : order) total += weight(token);
  std::vector<double> chances(scores.size());
  double kept = 0;
  for (const int token : order) {
    if (kept < sampling.top_p * total && weight(token) >= sampling.min_p)
      kept += chances[token] = weight(token);
  }
  for (double& chance : chances) chance /= kept;
  return chances;
}

class Sampler : public testing::EachDevice {
 protected:
  /// The cursor's token at each of `count` positions.
  static std::vector<std::int64_t> draw(std::vector<float> logits, const std::set<int>& seen,
                                        const Sampling& sampling, int count) {
    std::vector<std::uint8_t> flags(logits.size());
    for (const int token : seen) flags[token] = 1;
    std::array<float, 5> settings = sampling.settings();
    std::array<std::int64_t, 3> cursor{static_cast<std::int64_t>(sampling.seed), 0, 0};
    const Shape shape{std::ssize(logits)};
    std::array inputs{Tensor::wrap(logits.data(), DType::Float32, shape).to(device()),
                      Tensor::wrap(flags.data(), DType::Bool, shape).to(device()),
                      Tensor::wrap(settings.data(), DType::Float32, {5}).to(device()),
                      Tensor::wrap(cursor.data(), DType::Int64, {3})};
    Method sampler = Samplers(device(), {DType::Float32, shape}).instance(Samplers::index_for(sampling));
    std::vector<std::int64_t> tokens;
    for (int i = 0; i < count; ++i) {
      inputs[3] = sampler.run(inputs)[2].to(Device::cpu());
      tokens.push_back(static_cast<const std::int64_t*>(inputs[3].data())[2]);
    }
    return tokens;
  }

  static void expect_distribution(const Sampling& sampling, int kind, const std::set<int>& seen = {}) {
    ASSERT_EQ(Samplers::index_for(sampling), kind);
    // The stand-in for Metal passes for hardware.
    const int count = is_slow() || (GetParam() == "metal" && !testing::runs_long_tests()) ? 40 : 2000;
    const std::vector<double> chances = chances_of(some_logits(), seen, sampling);
    // The unlikely tokens are counted together.
    const auto bin_of = [&](std::int64_t token) { return chances.at(token) < 0.005 ? -1 : token; };
    std::map<std::int64_t, double> expected;
    std::map<std::int64_t, double> found;
    for (std::int64_t token = 0; token < kVocabulary; ++token)
      expected[bin_of(token)] += chances[token] * count;
    for (const std::int64_t token : draw(some_logits(), seen, sampling, count)) {
      ASSERT_GT(chances.at(token), 0) << token;
      ++found[bin_of(token)];
    }
    for (const auto& [bin, mean] : expected) EXPECT_NEAR(found[bin], mean, 4 * std::sqrt(mean) + 1) << bin;
  }
};

TEST_P(Sampler, FollowsTheTemperature) { expect_distribution({.temperature = 1.2}, 1); }
TEST_P(Sampler, DropsWhatIsBelowMinP) { expect_distribution({.temperature = 1, .min_p = 0.25}, 1); }
TEST_P(Sampler, KeepsAWideNucleus) { expect_distribution({.temperature = 0.9, .top_p = 0.88}, 2); }
TEST_P(Sampler, KeepsAMiddlingNucleus) {
  expect_distribution({.temperature = 1, .top_p = 0.6, .min_p = 0.01}, 3);
}
TEST_P(Sampler, TakesTopPWithinTopK) {
  expect_distribution({.temperature = 1.5, .top_k = 5, .top_p = 0.8}, 4);
}
TEST_P(Sampler, TakesALargeTopK) { expect_distribution({.temperature = 1.5, .top_k = 1000}, 5); }
TEST_P(Sampler, KeepsANarrowNucleus) { expect_distribution({.temperature = 1, .top_p = 0.45}, 6); }
TEST_P(Sampler, PenalisesRepeats) {
  expect_distribution({.repetition_penalty = 4, .temperature = 1}, 1, {16'410, 512, 7});
}

TEST_P(Sampler, IsGreedyForTheFirstOfEqualTokens) {
  std::vector<float> logits = some_logits();
  logits[700] = logits[701] = logits[9000] = 3;
  logits[5] = -INFINITY;
  EXPECT_THAT(draw(logits, {}, {}, 2), ::testing::Each(700));
  EXPECT_THAT(draw(logits, {700}, {.repetition_penalty = 1.1}, 1), ::testing::Each(701));
}

TEST_P(Sampler, RepeatsItselfForASeedOnly) {
  const auto tokens = [](std::uint64_t seed) {
    return draw(some_logits(), {}, {.temperature = 1, .seed = seed}, 16);
  };
  EXPECT_EQ(tokens(1), tokens(1));
  EXPECT_NE(tokens(1), tokens(2));
}

TEST_P(Sampler, ReportsLogitsThatAreNotFinite) {
  for (const float wrong : {NAN, INFINITY}) {
    std::vector<float> logits = some_logits();
    logits[3000] = wrong;
    for (const Sampling& sampling :
         {Sampling{}, {.temperature = 1, .top_p = 0.9}, {.temperature = 1, .top_k = 5}})
      EXPECT_THAT(draw(logits, {}, sampling, 1), ::testing::Each(-1));
  }
}

INGOT_INSTANTIATE_ON(Sampler, "cpu", "cuda", "metal", "vulkan");

}  // namespace
}  // namespace ingot::text
