// The way from a plan to launches, on a GPU that is not there.
#include <gmock/gmock.h>

#include "core/cancellation.h"
#include "fake_gpu.h"
#include "gpu/launch_groups.h"
#include "ingot/error.h"
#include "support/device_run.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

class PlanCompiler : public ::testing::Test {
 protected:
  void SetUp() override {
    set_notice_handler([this](std::string_view text) { notices.emplace_back(text); });
  }
  void TearDown() override { set_notice_handler({}); }

  /// A chain of square products of these sizes, each with weights of its own.
  void plan_products(const std::vector<int64_t>& sizes, int repeats = 1) {
    ir::Graph graph;
    for (const int64_t size : sizes) {
      ir::Value x = ir::input(graph, {DType::Float16, {size, size}});
      for (int i = 0; i < repeats; ++i) x = ir::matmul_transposed(x, ir::input(graph, x.type()));
      graph.outputs.push_back(x.id);
    }
    device.described.shares_launches = false;
    plan = plan_for(graph, device.capabilities());
  }
  std::vector<std::string> variants_of(std::size_t group) const {
    const gpu::LaunchGroups launches = gpu::group_launches({plan, device.target()}, false);
    std::vector<std::string> names;
    for (const gpu::Variant& variant : launches.groups[group].variants) names.push_back(variant.name);
    return names;
  }
  /// Compiles the plan as a new process would, and gives the variant of each launch.
  std::vector<std::string> compile_and_run(const char* tuning_seconds = "10") {
    const ScopedVariable budget("INGOT_TUNING_SECONDS", tuning_seconds);
    device.submissions.clear();
    device.timed_launches = 0;
    device.compile(plan, no_constants, {})->instantiate({}, plan.memory)->run({});
    return device.submissions.front();
  }

  ScratchFolder cache;
  ScopedVariable cache_folder{"INGOT_CACHE_DIR", cache.path()};
  FakeGpu device;
  schedule::Plan plan;
  std::vector<std::string> notices;
};

TEST_F(PlanCompiler, KeepsTheFastestVariantForTheNextRun) {
  plan_products({512});
  const std::string fastest = variants_of(0).back();
  device.microseconds_of = [&](const std::string& title) { return title == fastest ? 50 : 100; };
  EXPECT_THAT(compile_and_run(), ElementsAre(fastest));
  EXPECT_THAT(compile_and_run("100"), ElementsAre(fastest));
  EXPECT_EQ(device.timed_launches, 0);
}

TEST_F(PlanCompiler, StoresNoChoiceThatItDidNotMeasure) {
  plan_products({1024, 512});
  const std::vector<std::string> first = variants_of(0);
  const std::vector<std::string> second = variants_of(1);
  device.microseconds_of = [&](const std::string& title) {
    return title == first.back() || title == second.back() ? 50 : 100;
  };
  // The time runs out after one trial of the first group, so the second is still open, and the first half.
  const auto tried = std::ranges::find_if(first.begin() + 1, first.end(), [&](const std::string& name) {
    return std::ranges::count(second, name) == 0;
  });
  ASSERT_LT(tried, first.end() - 1);
  device.is_late = [&](const gpu::Source& source) { return source.title != *tried; };
  ASSERT_THAT(compile_and_run(), ElementsAre(first.front(), second.front()));
  device.is_late = [](const gpu::Source&) { return false; };
  const std::vector<std::string> with_the_same_time = compile_and_run();
  EXPECT_EQ(with_the_same_time[0], first.front());
  EXPECT_EQ(device.microseconds_of(with_the_same_time[1]), 50);
  EXPECT_EQ(device.microseconds_of(compile_and_run("20")[0]), 50);
}

TEST_F(PlanCompiler, APlanTooShortToTuneLeavesItsKernelsOpen) {
  plan_products({512});
  const std::string fastest = variants_of(0).back();
  double scale = 0.1;
  device.microseconds_of = [&](const std::string& title) { return scale * (title == fastest ? 50 : 100); };
  EXPECT_THAT(compile_and_run(), ElementsAre(variants_of(0).front()));
  scale = 1;
  EXPECT_THAT(compile_and_run(), ElementsAre(fastest));
}

TEST_F(PlanCompiler, TunesPastAVariantThatTheDriverRefuses) {
  plan_products({512});
  const std::vector<std::string> names = variants_of(0);
  device.refuses = [&](const gpu::Source& source) { return source.title == names[1]; };
  device.microseconds_of = [&](const std::string& title) { return title == names[2] ? 50 : 100; };
  EXPECT_THAT(compile_and_run(), ElementsAre(names[2]));
  EXPECT_THAT(notices, SizeIs(0));
}

TEST_F(PlanCompiler, ReplacesARefusedChoiceAndSaysSo) {
  plan_products({512});
  const std::vector<std::string> names = variants_of(0);
  device.refuses = [&](const gpu::Source& source) { return source.title == names[0]; };
  EXPECT_THAT(compile_and_run("0"), ElementsAre(names[1]));
  EXPECT_THAT(notices, ElementsAre(AllOf(HasSubstr(names[0]), HasSubstr("the driver says no"))));

  device.refuses = [](const gpu::Source& source) { return source.needs.matrices; };
  EXPECT_THAT(compile_and_run(), ElementsAre(StartsWith("product ")));

  device.refuses = [](const gpu::Source&) { return true; };
  EXPECT_THAT([&] { compile_and_run(); }, ThrowsMessage<Error>(HasSubstr("the driver says no")));
}

TEST_F(PlanCompiler, CutsALongPlanIntoSubmissions) {
  plan_products({512}, 40);
  compile_and_run("0");
  EXPECT_THAT(device.submissions, ElementsAre(SizeIs(40)));

  // Two seconds on a GPU of 20 TFLOP/s.
  plan_products({8192}, 40);
  compile_and_run("0");
  std::size_t launches = 0;
  for (const auto& submission : device.submissions) launches += submission.size();
  EXPECT_EQ(launches, 40);
  EXPECT_THAT(device.submissions, Each(SizeIs(::testing::Le(5))));
}

TEST_F(PlanCompiler, StopsBetweenSubmissionsWhenCancelled) {
  struct AfterTwo final : CancellationScope {
    explicit AfterTwo(const FakeGpu& watched) : device(watched) {}
    bool is_cancelled() override { return device.submissions.size() >= 2; }
    const FakeGpu& device;
  };
  plan_products({8192}, 40);
  const AfterTwo cancellation(device);
  EXPECT_THAT([&] { compile_and_run("0"); }, ThrowsMessage<Error>(HasSubstr("cancelled")));
  EXPECT_THAT(device.submissions, SizeIs(2));
}

TEST_F(PlanCompiler, ProfilesOverlappingLaunchesInLinearTime) {
  const ScopedVariable budget("INGOT_TUNING_SECONDS", "0");
  device.microseconds_of = [](const std::string&) { return 0.5; };
  std::vector<std::size_t> timed;
  for (const int count : {100, 1000}) {
    plan_products({64}, count);
    device.timed_launches = 0;
    EXPECT_THAT(device.compile(plan, no_constants, {})->instantiate({}, plan.memory)->profile({}),
                AllOf(SizeIs(count), Each(0.5)));
    timed.push_back(device.timed_launches);
  }
  EXPECT_LE(timed[1], 11 * timed[0]);
}

TEST_F(PlanCompiler, HasAVariantForAttentionWithHeadsOfAnyWidth) {
  device.described.capabilities.subgroup_size = 128;
  device.described.capabilities.shared_memory_bytes = 16 << 10;
  for (const int64_t head : {1024, 4096}) {
    ir::Graph graph;
    const ir::Value cache = ir::input(graph, {DType::Float16, {2, 300, head}});
    graph.outputs = {ir::attention(ir::input(graph, {DType::Float16, {2, 1, head}}), cache, cache,
                                   ir::full(graph, {DType::Bool, {}}, true),
                                   ir::input(graph, {DType::Float32, {300}}), {0.125, false})
                         .id};
    plan = plan_for(graph, device.capabilities());
    for (const schedule::Kernel& kernel : plan.kernels)
      EXPECT_FALSE(gpu::portable_variants({plan, device.target()}, kernel).empty()) << head;
  }
}

TEST_F(PlanCompiler, OffersNoAttentionThatExceedsSharedMemory) {
  for (const int subgroup_size : {4, 8, 32}) {
    for (const int shared_bytes : {16 << 10, 32 << 10}) {
      device.described = {};
      device.described.capabilities.subgroup_size = subgroup_size;
      device.described.capabilities.shared_memory_bytes = shared_bytes;
      ir::Graph graph;
      const ir::Value cache = ir::input(graph, {DType::Float16, {8, 300, 256}});
      graph.outputs = {ir::attention(ir::input(graph, {DType::Float16, {8, 1, 256}}), cache, cache,
                                     ir::full(graph, {DType::Bool, {}}, true),
                                     ir::input(graph, {DType::Float32, {300}}), {0.125, false})
                           .id};
      plan = plan_for(graph, device.capabilities());
      ASSERT_TRUE(plan.kernels.at(0).is<schedule::Attention>());
      const gpu::Context context{plan, device.target()};
      const gpu::LaunchGroups launches = gpu::group_launches(context, false);
      for (const gpu::Variant& variant : launches.groups[0].variants) {
        const gpu::Code code = gpu::write_launch(context, launches.sites[0].kernels, variant).code;
        EXPECT_LE(gpu::needs_of(code).shared_bytes, shared_bytes)
            << variant.name << " with " << subgroup_size;
      }
    }
  }
}

}  // namespace
}  // namespace ingot::testing
