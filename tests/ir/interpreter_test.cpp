#include "ir/interpreter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "ingot/error.h"
#include "ir/build.h"

namespace ingot::ir {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;

class Interpreter : public ::testing::Test {
 protected:
  Value given(Shape shape, const std::vector<double>& values, DType dtype = DType::Float32) {
    inputs.push_back(Array::zeros({dtype, std::move(shape)}));
    for (int i = 0; i < values.size(); ++i) inputs.back().set(i, values[i]);
    return input(graph, inputs.back().type);
  }
  std::vector<double> run(Value result) {
    graph.outputs = {result.id};
    const Array output = interpret(graph, inputs).front();
    std::vector<double> values(output.type.element_count());
    for (int i = 0; i < values.size(); ++i) values[i] = output.get(i).to_double();
    return values;
  }
  Graph graph;
  std::vector<Array> inputs;
};

TEST_F(Interpreter, Views) {
  const Value x = given({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(run(transpose(x, 0, 1)), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(run(slice(x, 1, 2, 2, -2)), ElementsAre(3, 1, 6, 4));
  EXPECT_THAT(run(pad(x, {0, -2}, {0, 1}, 9)), ElementsAre(3, 9, 6, 9));
  EXPECT_THAT(run(window(x, 1, 2, 1)), ElementsAre(1, 2, 2, 3, 4, 5, 5, 6));
  EXPECT_THAT(run(concat(std::array{slice(x, 1, 2, 1), x}, 1)), ElementsAre(3, 1, 2, 3, 6, 4, 5, 6));
}

TEST_F(Interpreter, ReductionsAndSortsLetNaNWin) {
  const Value x = given({2, 3}, {2, NAN, 1, 4, 6, 4});
  EXPECT_THAT(run(reduce(ReduceOp::Min, x, {1})), ElementsAre(IsNan(), 4));
  EXPECT_THAT(run(scan(ReduceOp::Sum, x, 0)), ElementsAre(2, IsNan(), 1, 6, IsNan(), 5));
  EXPECT_THAT(run(argsort(x, 1, true)), ElementsAre(1, 0, 2, 1, 0, 2));
}

TEST_F(Interpreter, IndicesAreChecked) {
  const Value x = given({3}, {10, 20, 30});
  const Value index = given({3}, {2, 0, 2}, DType::Int64);
  EXPECT_THAT(run(gather(x, {index})), ElementsAre(30, 10, 30));
  EXPECT_THAT(run(scatter(x, x, {index}, ReduceOp::Sum)), ElementsAre(30, 20, 70));
  EXPECT_THROW(run(gather(x, {index + 1})), Error);
  EXPECT_THROW(run(scatter(x, x, {index - 1})), Error);
}

TEST_F(Interpreter, Products) {
  const Value x = given({2, 2}, {1, 2, 3, 4});
  EXPECT_THAT(run(matmul_transposed(x, x)), ElementsAre(5, 11, 11, 25));
  EXPECT_THAT(run(conv(reshape(x, {1, 2, 2}), reshape(x, {2, 1, 2}), {{1}, {1}, {1}, 2})),
              ElementsAre(2, 5, 2, 12, 25, 12));
  const Value keep = full(graph, {DType::Bool, {}}, false);
  const Value bias = given({2, 2}, {0, 0, -INFINITY, -INFINITY});
  EXPECT_THAT(run(attention(x, x, x, keep, bias, {1, true})), ElementsAre(2, 3, 0, 0));
  EXPECT_THAT(run(attention(x, x, x, keep, bias, {1, false})), ElementsAre(2, 3, IsNan(), IsNan()));
}

TEST_F(Interpreter, AHalfPrecisionScalarIsNotRoundedFirst) {
  EXPECT_THAT(run(given({2}, {1024, 2048}, DType::Float16) / 131072), ElementsAre(0x1p-7, 0x1p-6));
}

TEST_F(Interpreter, IntegersWrapAndNeverTrap) {
  const Value x = given({2}, {-0x1p63, 7}, DType::Int64);
  EXPECT_THAT(run(x / given({2}, {-1, 0}, DType::Int64)), ElementsAre(-0x1p63, 0));
  EXPECT_THAT(run(given({2}, {100, -128}, DType::Int8) * 2), ElementsAre(-56, 0));
}

TEST_F(Interpreter, RunsRecipesAndUpdatesStates) {
  Graph recipe;
  recipe.outputs = {(iota(recipe, {2}, 0) + 1).id};
  const Value total = state(graph, {DType::Int64, {2}});
  graph.next_states = {(total + constant(graph, Weight::derive(std::move(recipe)))).id};
  std::array states{Array::zeros(total.type())};
  interpret(graph, {}, states);
  interpret(graph, {}, states);
  EXPECT_EQ(states[0].get(1), Scalar(4));
}

}  // namespace
}  // namespace ingot::ir
