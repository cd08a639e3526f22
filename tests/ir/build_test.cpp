#include "ir/build.h"

#include <gtest/gtest.h>

#include <array>

#include "ingot/error.h"

namespace ingot::ir {
namespace {

class Build : public ::testing::Test {
 protected:
  Value floats(Shape shape) { return input(graph, {DType::Float32, std::move(shape)}); }
  Graph graph;
};

TEST_F(Build, EqualNodesExistOnce) {
  const Value x = floats({2, 3});
  EXPECT_EQ(x * 2 + x, x * 2 + x);
  EXPECT_NE(x * 0.0, x * -0.0);
}

TEST_F(Build, ChainsOfViewsCollapse) {
  const Value x = floats({2, 1, 3});
  EXPECT_EQ(reshape(reshape(x, {6}), {2, 1, 3}), x);
  EXPECT_EQ(permute(permute(x, {1, 2, 0}), {2, 0, 1}), x);
  EXPECT_EQ(expand(expand(x, {2, 4, 3}), {5, 2, 4, 3}), expand(x, {5, 2, 4, 3}));
  EXPECT_TRUE(transpose(x, 0, 1).node().is<op::Permute>());
}

TEST_F(Build, UniformAndEmptyResultsAreFull) {
  const Value two = full(graph, {DType::Int32, {2, 3}}, 2);
  EXPECT_EQ(uniform_value(cast(transpose(two * two, 0, 1), DType::Float32)), Scalar(4.0));
  const Value empty = floats({2, 0});
  EXPECT_TRUE((-empty).node().is<op::Full>());
  EXPECT_EQ(uniform_value(reduce(ReduceOp::Product, empty, {1})), Scalar(1.0));
  EXPECT_EQ(uniform_value(matmul_transposed(empty, empty)), Scalar(0.0));
  const Value x = floats({2, 3});
  EXPECT_EQ(concat(std::array{empty, x}, 1), x);
}

TEST_F(Build, AnIotaStaysAnIota) {
  EXPECT_EQ(expand(reshape(iota(graph, {3}, 0), {3, 1}), {2, 3, 4}), iota(graph, {2, 3, 4}, 1));
}

TEST_F(Build, BrokenShapeRulesThrow) {
  const Value x = floats({2, 3});
  EXPECT_THROW(x + floats({2}), Error);
  EXPECT_THROW(reshape(x, {5}), Error);
  EXPECT_THROW(permute(x, {0, 0}), Error);
  EXPECT_THROW(slice(x, 1, 1, 2, INT64_MAX), Error);
  EXPECT_THROW(slice(x, 1, 1, 3, -1), Error);
  EXPECT_THROW(window(x, 1, 2, 1, 3), Error);
  EXPECT_THROW(pad(x, {0, INT64_MAX}, {0, 1}, 0), Error);
  EXPECT_THROW(gather(floats({0}), {iota(graph, {2}, 0)}), Error);
}

TEST_F(Build, RecipesOfOneStructureShareAnIdentity) {
  const auto leaf = Weight::own({DType::Int8, {2}}, {std::byte{1}, std::byte{2}});
  const auto scaled = [&](int factor, bool with_unused_node) {
    Graph recipe;
    if (with_unused_node) iota(recipe, {4}, 0);
    recipe.outputs = {(constant(recipe, leaf) * factor).id};
    return Weight::derive(std::move(recipe))->identity;
  };
  EXPECT_EQ(scaled(2, false), scaled(2, true));
  EXPECT_NE(scaled(2, false), scaled(3, false));
}

TEST_F(Build, PrintsOneLinePerNode) {
  graph.outputs = {transpose(floats({2, 3}), 0, 1).id};
  EXPECT_EQ(to_string(graph),
            "%0: float32[2, 3] = input 0\n%1: float32[3, 2] = permute [1, 0] (%0)\noutputs %1\n");
}

}  // namespace
}  // namespace ingot::ir
