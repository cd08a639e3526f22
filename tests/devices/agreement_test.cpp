// Every device against the interpreter.
//   INGOT_CASE           runs only the cases whose name contains this
//   INGOT_RANDOM_GRAPHS  the number of random graphs
//   INGOT_RANDOM_SEED    the seed of the first, and of the choices in the test of variants
//   INGOT_VARIANT_SHARE  one in how many variants to run: by default all on a GPU, and few in software

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <map>

#include "core/os.h"
#include "gpu/gpu_backend.h"
#include "gpu/launch_groups.h"
#include "runtime/symbols.h"
#include "support/device_cases.h"
#include "support/device_run.h"
#include "support/scoped_variable.h"
#include "support/varying_graph.h"

namespace ingot::testing {
namespace {

std::vector<std::string> device_kinds() { return {"cpu", "cuda", "metal", "vulkan"}; }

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

std::size_t most_variants(const schedule::Plan& plan, const gpu::Target& target) {
  std::size_t most = 1;
  for (const gpu::LaunchGroup& group : gpu::group_launches({plan, target}, false).groups)
    most = std::max(most, group.variants.size());
  return most;
}

constexpr int kVariantShards = 32;
using Variants = ::testing::TestWithParam<std::tuple<std::string, int>>;

TEST_P(Variants, MatchTheInterpreterWithFixedAndVaryingShapes) {
  std::string reason;
  const std::optional<Device> device = find_device(std::get<0>(GetParam()), reason);
  if (!device) GTEST_SKIP() << reason;
  const auto& backend = dynamic_cast<const gpu::GpuBackend&>(device->backend());
  const auto share = static_cast<int>(setting("INGOT_VARIANT_SHARE", backend.is_hardware_gpu() ? 1 : 30));
  const std::vector<DeviceCase> cases = device_cases();
  int count = 0;
  for (std::size_t i = std::get<1>(GetParam()); i < cases.size(); i += kVariantShards) {
    if (cases[i].name.find(os::environment("INGOT_CASE")) == std::string::npos) continue;
    for (const bool varies : {false, true}) {
      SizeTrace trace;
      Sample sample;
      cases[i].build(sample);
      if (!can_run(sample.graph, backend.capabilities())) continue;
      Random random(setting("INGOT_RANDOM_SEED", 1) << 32 | i << 1 | (varies ? 1 : 0));
      if (varies) sample.graph = with_symbols(sample.graph, trace, random);
      const std::size_t variants =
          most_variants(plan_for(sample.graph, backend.capabilities()), backend.target());
      for (std::size_t rank = 0; rank < variants; ++rank) {
        if (!random.one_in(share)) continue;
        const ScopedVariable variant("INGOT_VARIANT", std::to_string(rank));
        const std::string report = disagreement(sample, *device, &trace);
        EXPECT_TRUE(report.empty()) << fmt::format("case '{}', variant {}, {} shapes: {}", cases[i].name,
                                                   rank, varies ? "varying" : "fixed", report);
        ++count;
      }
    }
  }
  RecordProperty("runs", count);
  if (count == 0) GTEST_SKIP() << "none of this shard's variants was chosen";
}

INSTANTIATE_TEST_SUITE_P(Devices, Variants,
                         ::testing::Combine(::testing::Values("cuda", "metal", "vulkan"),
                                            ::testing::Range(0, kVariantShards)),
                         [](const auto& info) {
                           return fmt::format("{}_{}", std::get<0>(info.param), std::get<1>(info.param));
                         });

using LargeKernels = ::testing::TestWithParam<int>;

TEST_P(LargeKernels, MatchTheInterpreterOnSmallCases) {
  std::string reason;
  const std::optional<Device> device = find_device("cuda", reason);
  if (!device) GTEST_SKIP() << reason;
  const auto& backend = dynamic_cast<const gpu::GpuBackend&>(device->backend());
  const ScopedVariable everywhere("INGOT_DISABLE", "thresholds,pruning");
  const auto share = static_cast<int>(setting("INGOT_VARIANT_SHARE", 1));
  const std::vector<DeviceCase> cases = device_cases();
  int count = 0;
  for (std::size_t i = GetParam(); i < cases.size(); i += kVariantShards) {
    if (cases[i].name.find(os::environment("INGOT_CASE")) == std::string::npos) continue;
    for (const bool varies : {false, true}) {
      SizeTrace trace;
      Sample sample;
      cases[i].build(sample);
      Random random(setting("INGOT_RANDOM_SEED", 1) << 32 | i << 1 | (varies ? 1 : 0));
      if (varies) sample.graph = with_symbols(sample.graph, trace, random);
      const schedule::Plan plan = plan_for(sample.graph, backend.capabilities());
      std::map<std::size_t, std::string> chosen;
      for (const gpu::LaunchGroup& group : gpu::group_launches({plan, backend.target()}, false).groups) {
        for (std::size_t rank = 0; rank < group.variants.size(); ++rank) {
          const std::string& name = group.variants[rank].name;
          if (name.starts_with("streamed") || name.find("strips") != std::string::npos ||
              (name.starts_with("mma in parts") && rank < 8))
            chosen[rank] = name;
        }
      }
      for (const auto& [rank, name] : chosen) {
        if (!random.one_in(share)) continue;
        const ScopedVariable variant("INGOT_VARIANT", std::to_string(rank));
        EXPECT_EQ(disagreement(sample, *device, &trace), "")
            << fmt::format("case '{}', {}, {} shapes", cases[i].name, name, varies ? "varying" : "fixed");
        ++count;
      }
    }
  }
  RecordProperty("runs", count);
  if (count == 0) GTEST_SKIP() << "this GPU has no such kernels, or none was chosen";
}

INSTANTIATE_TEST_SUITE_P(Cuda, LargeKernels, ::testing::Range(0, kVariantShards));

using LargeWork = ::testing::TestWithParam<std::string>;

TEST_P(LargeWork, SortsByWalking) {
  std::string reason;
  const std::optional<Device> device = find_device(GetParam(), reason);
  if (!device) GTEST_SKIP() << reason;
  const ScopedVariable everywhere("INGOT_DISABLE", "thresholds,radix");
  const ScopedVariable walking("INGOT_VARIANT", "1");
  for (const Shape& shape : {Shape{2, 3000}, Shape{1, 4099}}) {
    SizeTrace trace;
    Sample sample;
    sample.expect(ir::argsort(sample.input(DType::Int32, shape), 1, shape[0] == 1));
    EXPECT_EQ(disagreement(sample, *device), "");
    sample.graph = with_symbols(sample.graph, trace, sample.random);
    EXPECT_EQ(disagreement(sample, *device, &trace), "");
  }
}

/// Runs the cases whose names start in one of these ways as if they were large.
void expect_agreement_without_thresholds(const Device& device, std::initializer_list<const char*> starts) {
  const ScopedVariable everywhere("INGOT_DISABLE", "thresholds");
  int count = 0;
  for (const DeviceCase& entry : device_cases()) {
    if (std::ranges::none_of(starts, [&](const char* start) { return entry.name.starts_with(start); }))
      continue;
    SizeTrace trace;
    Sample sample;
    entry.build(sample);
    if (!can_run(sample.graph, device.backend().capabilities())) continue;
    EXPECT_EQ(disagreement(sample, device), "") << entry.name;
    if (++count % 3 != 0) continue;
    sample.graph = with_symbols(sample.graph, trace, sample.random);
    EXPECT_EQ(disagreement(sample, device, &trace), "") << entry.name << ", varying";
  }
  EXPECT_GE(count, starts.size());
}

TEST_P(LargeWork, SortsByDigits) {
  std::string reason;
  const std::optional<Device> device = find_device(GetParam(), reason);
  if (!device) GTEST_SKIP() << reason;
  expect_agreement_without_thresholds(*device,
                                      {"sort of long rows", "rows added into 700", "wide rows added"});
}

TEST_P(LargeWork, AttendsInBands) {
  std::string reason;
  const std::optional<Device> device = find_device(GetParam(), reason);
  if (!device) GTEST_SKIP() << reason;
  expect_agreement_without_thresholds(*device, {"very wide heads", "prefill"});
}

INSTANTIATE_TEST_SUITE_P(Devices, LargeWork, ::testing::Values("cuda", "metal", "vulkan"),
                         [](const auto& info) { return info.param; });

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

TEST_P(RandomGraphs, MatchItWithSymbolsForTheirExtents) {
  std::string reason;
  const std::optional<Device> device = find_device(GetParam(), reason);
  if (!device) GTEST_SKIP() << reason;
  const std::uint64_t first = setting("INGOT_RANDOM_SEED", 1);
  const std::uint64_t end = first + setting("INGOT_RANDOM_GRAPHS", GetParam() == "cpu" ? 300 : 40);
  for (std::uint64_t seed = first; seed < end; ++seed) {
    SizeTrace trace;
    Sample sample(seed);
    build_random_graph(sample, device->backend().capabilities().has_float64);
    sample.graph = with_symbols(sample.graph, trace, sample.random);
    ASSERT_EQ(disagreement(sample, *device, &trace), "") << "INGOT_RANDOM_SEED=" << seed;
  }
}

/// A graph of two sizes, traced at one call.
struct TracedGraph {
  TracedGraph(std::uint64_t seed, SizeValues sizes) : sample(seed) {
    const Size n = trace.add_symbol(sizes[0], runtime::range_around(sizes[0], {0, 140}));
    build_varying_graph(sample, seed, n, trace.add_symbol(sizes[1], runtime::range_around(sizes[1], {0, 9})));
  }
  SizeTrace trace;
  Sample sample;
  schedule::Plan plan;
  std::shared_ptr<const CompiledPlan> compiled;
};

TEST_P(RandomGraphs, MatchItAtEverySizeThatTheirGuardsAdmit) {
  // 0, 1, and the edges of ranges and tiles.
  constexpr auto kCalls = std::to_array<std::array<int64_t, 2>>({{0, 3},
                                                                 {1, 1},
                                                                 {3, 0},
                                                                 {2, 2},
                                                                 {3, 4},
                                                                 {4, 3},
                                                                 {17, 6},
                                                                 {5, 5},
                                                                 {16, 8},
                                                                 {31, 9},
                                                                 {32, 5},
                                                                 {8, 8},
                                                                 {100, 2},
                                                                 {33, 3},
                                                                 {63, 4},
                                                                 {64, 2},
                                                                 {65, 3},
                                                                 {127, 2},
                                                                 {128, 4}});
  std::string reason;
  const std::optional<Device> device = find_device(GetParam(), reason);
  if (!device) GTEST_SKIP() << reason;
  const std::uint64_t first = setting("INGOT_RANDOM_SEED", 1);
  const std::uint64_t count = setting("INGOT_RANDOM_GRAPHS", GetParam() == "cpu" ? 60 : 10);
  std::size_t plan_count = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    std::list<TracedGraph> plans;
    for (const std::array<int64_t, 2>& sizes : kCalls) {
      auto serving = std::find_if(plans.begin(), plans.end(), [&](const TracedGraph& known) {
        return known.trace.domain().admits(sizes);
      });
      if (serving == plans.end()) {
        serving = plans.emplace(plans.end(), seed, sizes);
        serving->plan = plan_for(serving->sample.graph, device->backend().capabilities());
        serving->compiled = compile_for(serving->plan, *device, &serving->trace);
      }
      DeviceRun run(serving->plan, *serving->compiled, *device, sizes);
      ASSERT_EQ(disagreement(TracedGraph(seed, sizes).sample, run), "") << fmt::format(
          "INGOT_RANDOM_SEED={} at {} and {}:\n{}{}\n{}", seed, sizes[0], sizes[1],
          to_string(serving->trace.domain()), to_string(serving->sample.graph), to_string(serving->plan));
    }
    plan_count += plans.size();
  }
  // The calls lie in six boxes of ranges.
  EXPECT_LT(plan_count, 9 * count + 10);
}

INSTANTIATE_TEST_SUITE_P(Devices, RandomGraphs, ::testing::ValuesIn(device_kinds()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace ingot::testing
