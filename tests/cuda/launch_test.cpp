// What makes a model fast, checked without a GPU.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <set>

#include "core/sizes/trace.h"
#include "devices/cuda/printer.h"
#include "gpu/launch_groups.h"
#include "gpu/source.h"
#include "ir/build.h"
#include "passes/optimize.h"
#include "support/architectures.h"

namespace ingot::testing {
namespace {

const cuda::Target& h100() {
  static const cuda::Target target = cuda::Target::describe(90, 132, 227 << 10);
  return target;
}

schedule::Plan plan_on_h100(const ir::Graph& graph) {
  return schedule::make_plan(passes::optimize(graph, h100().capabilities), h100().capabilities);
}

struct Pinned {
  const char* architecture;
  std::size_t kernels;
  std::size_t launches;
};

TEST(Launches, NoArchitectureLosesAFusion) {
  for (const Pinned& pinned :
       {Pinned{"mobilenet_v3_small", 16, 16}, Pinned{"resnet50", 12, 11}, Pinned{"vit_b16", 17, 17},
        Pinned{"bert_base", 19, 15}, Pinned{"llama_135m", 18, 13}, Pinned{"llama_1b", 18, 13},
        Pinned{"llama_1b_int4", 18, 13}, Pinned{"convnext_tiny", 19, 19}, Pinned{"gpt2_prefill", 16, 16}}) {
    const schedule::Plan plan = plan_on_h100(miniature(pinned.architecture));
    EXPECT_EQ(plan.kernels.size(), pinned.kernels) << pinned.architecture;
    EXPECT_EQ(gpu::group_launches({plan, h100()}, false).sites.size(), pinned.launches)
        << pinned.architecture;
    EXPECT_LE(plan.memory.arena_bytes, plan.memory.peak_live_bytes * 13 / 10) << pinned.architecture;
  }
}

TEST(Launches, ShareATextOnlyIfAlikeInSizeToo) {
  ir::Graph graph;
  const ir::Value weight = ir::input(graph, {DType::Float32, {256, 256}});
  ir::Value x = ir::input(graph, {DType::Float32, {64, 256}});
  for (const int64_t rows : {64, 64, 64, 32, 32}) {
    x = ir::slice(x, 0, 0, rows);
    x = ir::matmul_transposed(x - ir::reduce(ir::ReduceOp::Max, x, {1}), weight);
  }
  graph.outputs = {x.id};
  const schedule::Plan plan = plan_on_h100(graph);
  std::vector<std::size_t> models;
  const gpu::LaunchGroups launches = gpu::group_launches({plan, h100()}, false);
  for (const gpu::LaunchSite& site : launches.sites) models.push_back(launches.groups[site.group].first_site);
  // The first and the last differ in touching the caller's tensors.
  EXPECT_EQ(models, (std::vector<std::size_t>{0, 1, 2, 1, 2, 1, 6, 7, 8, 9}));
}

TEST(Launches, ALongCacheIsSharedAmongWorkgroups) {
  ir::Graph graph;
  const ir::Value cache = ir::input(graph, {DType::Float16, {8, 4096, 64}});
  const ir::Value query = ir::input(graph, {DType::Float16, {8, 1, 64}});
  const ir::Value keep = ir::full(graph, {DType::Bool, {}}, true);
  const ir::Value bias = ir::input(graph, {DType::Float32, {4096}});
  graph.outputs = {ir::attention(query, cache, cache, keep, bias, {0.125, false}).id};
  const schedule::Plan plan = plan_on_h100(graph);
  ASSERT_EQ(plan.kernels.size(), 2);
  EXPECT_EQ(plan.kernels[0].extents[schedule::kBatch], 128);
}

class VaryingShapes : public ::testing::TestWithParam<DType> {};

TEST_P(VaryingShapes, TakeOnePlanForARangeAndFuseAsFixedOnesDo) {
  const auto sources_at = [&](int64_t batch, int64_t length) {
    SizeTrace trace;
    const Size batches = trace.add_symbol(batch, {2, 4});
    const schedule::Plan plan =
        plan_on_h100(encoder_layer(GetParam(), batches, trace.add_symbol(length, {129, 512})));
    const cuda::Target target = h100();
    const gpu::Context context{plan, target};
    const gpu::LaunchGroups launches = gpu::group_launches(context, false);
    std::vector<std::string> texts;
    for (const gpu::LaunchGroup& group : launches.groups) {
      for (const gpu::Variant& variant : group.variants)
        texts.push_back(
            gpu::Source(gpu::write_launch(context, launches.sites[group.first_site].kernels, variant).code,
                        "", cuda::print_kernel)
                .text);
    }
    EXPECT_TRUE(trace.domain().guards.empty()) << to_string(trace.domain());
    EXPECT_EQ(plan.kernels.size(), plan_on_h100(encoder_layer(GetParam(), 4, 512)).kernels.size());
    return texts;
  };
  // Whichever call comes first, a prepared folder has its kernels.
  EXPECT_TRUE(sources_at(2, 129) == sources_at(4, 256));
}

INSTANTIATE_TEST_SUITE_P(Launches, VaryingShapes, ::testing::Values(DType::Float16, DType::Float32),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace ingot::testing
