// Every device against the interpreter.
//   INGOT_CASE           runs only the cases whose name contains this
//   INGOT_RANDOM_GRAPHS  the number of random graphs
//   INGOT_RANDOM_SEED    the seed of the first, and of the choices in the test of variants
//   INGOT_VARIANT_SHARE  one in how many variants to run: by default all on a GPU, and few in software

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "core/os.h"
#include "gpu/gpu_backend.h"
#include "gpu/launch_groups.h"
#include "gpu/specializer.h"
#include "support/device_cases.h"
#include "support/device_run.h"
#include "support/scoped_variable.h"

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

/// What a method would know after other shapes: some of each kernel's extents vary, and so does every size.
std::unique_ptr<PlanHistory> history_of_other_shapes(schedule::Plan plan, const gpu::Target& target,
                                                     Random& random) {
  auto specializer = std::make_unique<gpu::Specializer>();
  for (schedule::Kernel& kernel : plan.kernels) {
    for (int64_t& extent : kernel.extents) extent = random.pick({extent, extent + 1, extent + 8, 2 * extent});
  }
  specializer->context_for(plan, target);
  for (std::size_t site = 0; site < plan.kernels.size(); ++site) {
    gpu::Code without_sizes;
    specializer->mark_arguments(without_sizes, site);
  }
  return specializer;
}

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
    Sample sample;
    cases[i].build(sample);
    if (!can_run(sample.graph, backend.capabilities())) continue;
    const schedule::Plan plan = plan_for(sample.graph, backend.capabilities());
    const std::size_t variants = most_variants(plan, backend.target());
    for (std::size_t run = 0; run < 2 * variants; ++run) {
      Random random(setting("INGOT_RANDOM_SEED", 1) << 32 | i << 8 | run);
      if (!random.one_in(share)) continue;
      const bool varies = run >= variants;
      std::unique_ptr<PlanHistory> history = history_of_other_shapes(plan, backend.target(), random);
      const ScopedVariable variant("INGOT_VARIANT", std::to_string(run % variants));
      const std::string report = disagreement(sample, *device, {.shapes_vary = varies, .history = &history});
      EXPECT_TRUE(report.empty()) << fmt::format("case '{}', variant {}, {} shapes: {}", cases[i].name,
                                                 run % variants, varies ? "varying" : "fixed", report);
      ++count;
    }
  }
  RecordProperty("runs", count);
  if (count == 0) GTEST_SKIP() << "none of this shard's variants was chosen";
}

TEST(VariantsOnVulkan, KeepTwoVaryingExtentsApart) {
  std::string reason;
  const std::optional<Device> device = find_device("vulkan", reason);
  if (!device) GTEST_SKIP() << reason;
  std::unique_ptr<PlanHistory> history;
  // The same lanes reach past the end of the keys' heads and of the values'.
  for (const int64_t width : {36, 37}) {
    Sample sample;
    const ir::Value keys = sample.input(DType::Float32, {3, 45, width - 14});
    sample.expect(ir::attention(sample.input(DType::Float32, {3, 1, width - 14}), keys,
                                sample.input(DType::Float32, {3, 45, width}),
                                ir::full(sample.graph, {DType::Bool, {}}, true),
                                sample.input(DType::Float32, {45}), {0.25, false}),
                  accumulated(DType::Float32));
    EXPECT_EQ(disagreement(sample, *device, {.shapes_vary = true, .history = &history}), "") << width;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Variants,
                         ::testing::Combine(::testing::Values("cuda", "vulkan"),
                                            ::testing::Range(0, kVariantShards)),
                         [](const auto& info) {
                           return fmt::format("{}_{}", std::get<0>(info.param), std::get<1>(info.param));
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
