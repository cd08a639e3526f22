// Every device against the interpreter.
//   INGOT_CASE           runs only the cases whose name contains this
//   INGOT_RANDOM_GRAPHS  the number of random graphs
//   INGOT_RANDOM_SEED    the seed of the first

#include <gtest/gtest.h>

#include "core/os.h"
#include "support/device_cases.h"
#include "support/device_run.h"

namespace ingot::testing {
namespace {

std::vector<std::string> device_kinds() { return {"cpu", "cuda", "vulkan"}; }

std::vector<std::string> case_families() {
  std::vector<std::string> families;
  for (const DeviceCase& entry : device_cases()) {
    if (families.empty() || families.back() != entry.family) families.push_back(entry.family);
  }
  return families;
}

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const std::string text = os::environment(name);
  return text.empty() ? fallback : std::stoull(text);
}

using Cases = ::testing::TestWithParam<std::tuple<std::string, std::string>>;

TEST_P(Cases, MatchTheInterpreter) {
  std::string reason;
  const std::optional<Device> device = find_device(std::get<0>(GetParam()), reason);
  if (!device) GTEST_SKIP() << reason;
  const std::string wanted = os::environment("INGOT_CASE");
  int count = 0;
  for (const DeviceCase& entry : device_cases()) {
    if (entry.family != std::get<1>(GetParam()) || entry.name.find(wanted) == std::string::npos) continue;
    Sample sample;
    entry.build(sample);
    if (!can_run(sample.graph, device->backend().capabilities())) continue;
    const std::string report = disagreement(sample, *device);
    EXPECT_TRUE(report.empty()) << "case '" << entry.name << "': " << report;
    ++count;
  }
  if (count == 0) GTEST_SKIP() << "no case is named so";
}

INSTANTIATE_TEST_SUITE_P(Devices, Cases,
                         ::testing::Combine(::testing::ValuesIn(device_kinds()),
                                            ::testing::ValuesIn(case_families())),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param);
                         });

using RandomGraphs = ::testing::TestWithParam<std::string>;

TEST_P(RandomGraphs, MatchTheInterpreter) {
  constexpr int kMostFailuresShown = 5;
  std::string reason;
  const std::optional<Device> device = find_device(GetParam(), reason);
  if (!device) GTEST_SKIP() << reason;
  const std::uint64_t first = setting("INGOT_RANDOM_SEED", 1);
  const std::uint64_t end = first + setting("INGOT_RANDOM_GRAPHS", 300);
  int failures = 0;
  for (std::uint64_t seed = first; seed < end && failures < kMostFailuresShown; ++seed) {
    Sample sample(seed);
    build_random_graph(sample, device->backend().capabilities().has_float64);
    const std::string report = disagreement(sample, *device);
    EXPECT_TRUE(report.empty()) << "INGOT_RANDOM_SEED=" << seed << " INGOT_RANDOM_GRAPHS=1: " << report;
    failures += report.empty() ? 0 : 1;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, RandomGraphs, ::testing::ValuesIn(device_kinds()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace ingot::testing
