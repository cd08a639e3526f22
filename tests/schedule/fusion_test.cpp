// The device tests check that fused kernels are right; these check that they are fused.
#include <gtest/gtest.h>

#include "ir/build.h"
#include "passes/optimize.h"
#include "schedule/plan.h"

namespace ingot::schedule {
namespace {

using ir::ElementOp;
using ir::ReduceOp;
using ir::Value;

using Kinds = std::vector<std::string_view>;

class Fusion : public ::testing::Test {
 protected:
  Value input(const Shape& shape, DType dtype = DType::Float32) { return ir::input(graph, {dtype, shape}); }

  Kinds kernels_for(const std::vector<Value>& outputs) {
    for (const Value output : outputs) graph.outputs.push_back(output.id);
    const Capabilities gpu{
        .is_gpu = true, .processor_count = 16, .subgroup_size = 32, .has_tiled_attention = true};
    plan = make_plan(passes::optimize(graph, gpu), gpu);
    Kinds kinds;
    kinds.reserve(plan.kernels.size());
    for (const Kernel& kernel : plan.kernels) kinds.push_back(name_of(kernel.algorithm));
    return kinds;
  }

  static Value silu(Value x) { return x * ir::apply(ElementOp::Sigmoid, {x}); }
  static Value rms_norm(Value x) {
    return x * ir::apply(ElementOp::Rsqrt, {ir::reduce(ReduceOp::Sum, x * x, {x.rank() - 1}) + 1e-6});
  }

  ir::Graph graph;
  Plan plan;
};

TEST_F(Fusion, BiasActivationAndPermuteJoinAProduct) {
  const Value y = silu(ir::matmul_transposed(input({7, 33}), input({10, 33})) + input({10}));
  EXPECT_EQ(kernels_for({ir::permute(ir::reshape(y, {7, 2, 5}), {1, 0, 2})}), Kinds{"contraction"});
  EXPECT_EQ(plan.memory.arena_bytes, 0);
}

TEST_F(Fusion, ResidualNormAndSoftmaxAreOneKernel) {
  const Value sum = input({6, 40}) + input({6, 40});
  EXPECT_EQ(kernels_for({sum, ir::softmax(rms_norm(sum), 1)}), Kinds{"reduce"});
  EXPECT_EQ(plan.memory.arena_bytes, 0);
}

TEST_F(Fusion, NormGateAndValueOfOneTokenAreOneKernel) {
  const Value x = rms_norm(input({1, 64}));
  const Value gated =
      silu(ir::matmul_transposed(x, input({96, 64}))) * ir::matmul_transposed(x, input({96, 64}));
  EXPECT_EQ(kernels_for({gated}), Kinds{"reduce"});
}

TEST_F(Fusion, RotatedProjectionGoesStraightIntoItsCache) {
  const Value cache = ir::state(graph, {DType::Float32, {100, 32}});
  const Value key = ir::matmul_transposed(input({1, 64}), input({32, 64}));
  const Value rotated = key + ir::concat(std::array{-ir::slice(key, 1, 16, 16), ir::slice(key, 1, 0, 16)}, 1);
  graph.next_states[0] =
      ir::scatter(cache, rotated, {input({1, 1}, DType::Int64), ir::iota(graph, {1, 32}, 1)}).id;
  EXPECT_EQ(kernels_for({}), Kinds{"reduce"});
  EXPECT_EQ(plan.kernels[0].extents[kRow], 16) << "each row of the weight is read once";
  EXPECT_EQ(plan.memory.arena_bytes, 0);
}

TEST_F(Fusion, AttentionIsRecoveredFromItsParts) {
  const Shape shape{2, 20, 16};
  const Value scores = ir::matmul_transposed(input(shape, DType::Float16), input(shape, DType::Float16)) / 4;
  const Value masked = ir::select(input({20, 20}, DType::Bool), ir::full_like(scores, -1e4), scores);
  const Value result =
      ir::matmul_transposed(ir::softmax(masked, 2), ir::transpose(input(shape, DType::Float16), 1, 2));
  const Kinds kinds = kernels_for({result});
  EXPECT_EQ(kinds.back(), "attention");
  EXPECT_EQ(std::count(kinds.begin(), kinds.end(), "contraction"), 0);
}

TEST_F(Fusion, AttentionWithoutAKernelNeverHoldsAllItsScores) {
  constexpr int64_t kTokens = 1 << 15;
  const Value x = input({2, kTokens, 64});
  const Value is_seen = ir::apply(
      ElementOp::Le, {ir::iota(graph, {kTokens, kTokens}, 1), ir::iota(graph, {kTokens, kTokens}, 0)});
  const Value zero = ir::full(graph, {DType::Float32, {}}, 0);
  const Value bias = ir::select(is_seen, zero, ir::full_like(zero, lowest_value(DType::Float32)));
  kernels_for({ir::attention(x, x, x, ir::full(graph, {DType::Bool, {}}, true), bias, {0.125, false})});
  EXPECT_LT(plan.memory.arena_bytes, 2 * kTokens * kTokens * sizeof(float) / 8);
}

TEST_F(Fusion, ALongSortOfHalfPrecisionTakesTwoDigits) {
  const Kinds digit{"sort", "map", "scan", "map"};
  Kinds both = digit;
  both.insert(both.end(), digit.begin(), digit.end());
  EXPECT_EQ(kernels_for({ir::argsort(input({1 << 22}, DType::Float16), 0, false)}), both);
}

TEST_F(Fusion, PickedRowsAreNotCopiedToBePickedAgainOrSplit) {
  const auto pick = [&](Value rows, int64_t count) {
    return ir::gather(rows, {input({count, 1}, DType::Int64), ir::iota(graph, {count, 128}, 1)});
  };
  const Value halves = pick(input({10, 128}), 40);
  EXPECT_EQ(kernels_for({pick(pick(input({10, 128}), 20), 30),
                         silu(ir::slice(halves, 1, 0, 64)) * ir::slice(halves, 1, 64, 64)}),
            (Kinds{"map", "map"}));
  EXPECT_EQ(plan.memory.arena_bytes, 0);
}

TEST_F(Fusion, RowsThatArePutInOrderAreReadWhereTheyLie) {
  const Value rows = input({80, 1024});
  const Value ordered = ir::scatter(ir::full_like(rows, 0), rows,
                                    {input({80, 1}, DType::Int64), ir::iota(graph, {80, 1024}, 1)});
  kernels_for({ir::reduce(ReduceOp::Sum, ir::reshape(ordered, {10, 8, 1024}), {1})});
  EXPECT_LE(plan.memory.arena_bytes, 1024) << "the rows' numbers";
}

TEST_F(Fusion, AChainNeedsOnlyTwoBuffers) {
  Value x = input({32, 32});
  for (int layer = 0; layer < 10; ++layer) x = silu(ir::matmul_transposed(x, input({32, 32})));
  EXPECT_EQ(kernels_for({x}).size(), 10);
  EXPECT_EQ(plan.memory.arena_bytes, 2 * x.type().byte_count());
}

}  // namespace
}  // namespace ingot::schedule
