// What makes a model fast, checked without a GPU.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <set>

#include "devices/cuda/printer.h"
#include "gpu/launch_groups.h"
#include "gpu/source.h"
#include "gpu/specializer.h"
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
    EXPECT_LE(plan.arena_bytes, plan.peak_live_bytes * 13 / 10) << pinned.architecture;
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

/// An encoder layer with a padding mask, and a mean over the tokens.
ir::Graph encoder(DType dtype, int64_t batch, int64_t length) {
  constexpr int64_t kHeads = 4;
  constexpr int64_t kWidth = 256;
  ir::Graph graph;
  const ir::Value x = ir::input(graph, {dtype, {batch, length, kWidth}});
  const ir::Value present = ir::input(graph, {DType::Bool, {batch, 1, 1, length}});
  const auto linear = [&](ir::Value rows) {
    return ir::matmul_transposed(rows, ir::input(graph, {dtype, {kWidth, kWidth}}));
  };
  const auto heads = [&] {
    return ir::transpose(ir::reshape(linear(x), {batch, length, kHeads, kWidth / kHeads}), 1, 2);
  };
  const ir::Value zero = ir::full(graph, {DType::Float32, {}}, 0);
  const ir::Value bias = ir::select(present, zero, ir::full_like(zero, lowest_value(DType::Float32)));
  const ir::Value attended = ir::attention(heads(), heads(), heads(),
                                           ir::full(graph, {DType::Bool, {}}, true), bias, {0.125, false});
  const ir::Value y = ir::softmax(x + linear(ir::reshape(ir::transpose(attended, 1, 2), x.shape())), 2);
  graph.outputs = {y.id, (ir::reduce(ir::ReduceOp::Sum, y, {1}) / length).id};
  return graph;
}

class VaryingShapes : public ::testing::TestWithParam<DType> {};

TEST_P(VaryingShapes, NeedNoNewKernelAfterAFewSizes) {
  gpu::Specializer specializer;
  std::set<Digest> compiled;
  const auto new_kernels = [&](int64_t batch, int64_t length) {
    const schedule::Plan plan = plan_on_h100(encoder(GetParam(), batch, length));
    const gpu::Context context = specializer.context_for(plan, h100());
    const gpu::LaunchGroups launches = gpu::group_launches(context, false);
    std::string texts;
    for (std::size_t i = 0; i < launches.sites.size(); ++i) {
      const gpu::LaunchSite& site = launches.sites[i];
      gpu::Code code = gpu::write_launch(context, site.kernels, launches.groups[site.group].variants[0]).code;
      specializer.mark_arguments(code, i);
      if (compiled.insert(gpu::Source(code, "", cuda::print_kernel).digest).second)
        texts += fmt::format("launch {} ", i);
    }
    return texts;
  };
  // The first round shows which sizes vary, and the second compiles for that.
  for (const int64_t batch : {1, 2, 1, 2}) {
    for (const int64_t length : {512, 5, 100, 37}) new_kernels(batch, length);
  }
  for (int64_t length = 5; length <= 512; length += length < 12 ? 1 : 29) {
    for (const int64_t batch : {1, 2}) EXPECT_EQ(new_kernels(batch, length), "") << batch << " by " << length;
  }
}

INSTANTIATE_TEST_SUITE_P(Launches, VaryingShapes, ::testing::Values(DType::Float16, DType::Float32),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace ingot::testing
