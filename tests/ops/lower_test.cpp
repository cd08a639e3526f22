#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/function_fixture.h"

namespace ingot::ops {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;

using Lowering = FunctionTest;

TEST_F(Lowering, SizesFoldWithoutAProbe) {
  const auto x = input({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto rows = call("aten::sym_size.int", {x, 0}, integer());
  const auto count = call("executorch_prim::mul.Scalar", {rows, 3}, integer());
  EXPECT_THAT(run(call("aten::view_copy.out", {x, {count}}, bounded({9}))), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(probes, 0);
}

TEST_F(Lowering, APositionStaysOnTheDevice) {
  const auto x = input({5}, {10, 20, 30, 40, 50});
  const auto start = number_input(2);
  const auto end = call("executorch_prim::add.Scalar", {start, 2}, integer());
  EXPECT_THAT(run(call("aten::slice_copy.Tensor", {x, 0, start, end, 1}, bounded({5}))), ElementsAre(30, 40));
  EXPECT_THAT(run(call("aten::arange.start_step", {start, end, 1}, bounded({5}))), ElementsAre(2, 3));
  EXPECT_THAT(run(call("aten::select_copy.int", {x, 0, end}, tensor({}))), ElementsAre(50));
  EXPECT_THAT(run(call("aten::mul.Scalar", {x, start}, tensor({5}))), ElementsAre(20, 40, 60, 80, 100));
  EXPECT_EQ(probes, 0);
}

TEST_F(Lowering, ANumberThatDecidesAShapeIsProbed) {
  const auto x = input({4}, {7, 0, 8, 9});
  EXPECT_THAT(run(call("aten::slice_copy.Tensor", {x, 0, 0, number_input(3), 1}, bounded({4}))),
              ElementsAre(7, 0, 8));
  EXPECT_EQ(probes, 1);
  EXPECT_THAT(run(call("aten::nonzero", {x}, bounded({4, 1}, DType::Int64))), ElementsAre(0, 2, 3));
  EXPECT_THROW(lower(function, graph.inputs), Error);
}

TEST_F(Lowering, ACacheIsUpdatedByOneScatterOnItsState) {
  const auto cache = function.states.emplace_back(tensor({1, 3, 2}));
  const auto row = input({1, 1, 2}, {1, 2});
  const auto position = input({1}, {1}, DType::Int64);
  const auto updated = call("aten::index_put", {cache, {kNone, position}, row, false}, tensor({1, 3, 2}));
  EXPECT_THAT(run(call("aten::copy_", {cache, updated, false}, cache)), ElementsAre(0, 0, 1, 2, 0, 0));
  const ir::Node& next = graph[graph.next_states[0]];
  ASSERT_TRUE(next.is<ir::op::Scatter>());
  EXPECT_TRUE(graph[next.operands[0]].is<ir::op::State>());
  EXPECT_TRUE(graph[next.operands.back()].is<ir::op::Iota>());
}

TEST_F(Lowering, AnIndexInTheBranchNotTakenIsNoError) {
  const auto x = input({2}, {5, 6});
  const auto index = number_input(9);
  const auto result = tensor({});
  control("ingot::if", call("executorch_prim::lt.Scalar", {index, 2}, flag()),
          {{make_call("aten::select_copy.int", {x, 0, index}, {result})},
           {make_call("aten::sum", {x, kNone}, {result})}});
  EXPECT_THAT(run(result), ElementsAre(11));
  inputs[1].set(0, 1);
  EXPECT_THAT(run(result), ElementsAre(6));
  EXPECT_EQ(probes, 0);
}

TEST_F(Lowering, BranchesOfDifferentShapesAskForTheCondition) {
  const auto x = input({2}, {0, 6});
  const auto result = bounded({4});
  control("ingot::if", input({1}, {0}, DType::Bool),
          {{make_call("aten::masked_select", {x, x}, {result})},
           {make_call("aten::cat", {{x, x}, 0}, {result})}});
  EXPECT_THAT(run(result), ElementsAre(0, 6, 0, 6));
  inputs[1].set(0, 1);
  EXPECT_THAT(run(result), ElementsAre(6));
}

TEST_F(Lowering, LoopsUnrollUpToALimit) {
  const auto x = input({1}, {1});
  const auto count = call("ingot::assign", {0}, integer());
  const auto again = flag();
  control("ingot::do_while", again,
          {{make_call("aten::add_.Tensor", {x, x, 1}, {x}),
            make_call("executorch_prim::add.Scalar", {count, 1}, {count}),
            make_call("executorch_prim::lt.Scalar", {count, 5}, {again})}});
  EXPECT_THAT(run(x), ElementsAre(32));
  function.body.back().blocks[0] = {make_call("ingot::assign", {true}, {again})};
  EXPECT_THAT(error_of(x), HasSubstr("more than 4096 times"));
}

TEST_F(Lowering, RandomNumbersDifferBetweenCallsAndRuns) {
  constexpr int kCount = 4000;
  const auto first = call("aten::randn", {Given({kCount})}, tensor({kCount}));
  const auto second = call("aten::randn", {Given({kCount})}, tensor({kCount}));
  // The product of two independent standard normals has mean 0 and variance 1.
  const auto product = call("aten::mul.Tensor", {first, second}, tensor({kCount}));
  const std::vector<double> values = run(product);
  EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0) / kCount, 0, 0.06);
  EXPECT_NEAR(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / kCount, 1, 0.15);
  EXPECT_NE(run(product), values);
}

TEST_F(Lowering, UniformNumbersStayBelowOne) {
  const auto values = run(call("aten::rand", {Given({2000})}, tensor({2000}, DType::BFloat16)));
  EXPECT_EQ(*std::max_element(values.begin(), values.end()), 255.0 / 256);
  EXPECT_EQ(*std::min_element(values.begin(), values.end()), 0);
  EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0), 1000, 50);
}

TEST_F(Lowering, UnpacksSignedNibbles) {
  const auto packed = input({1, 2}, {0xf1, 0x78}, DType::UInt8);
  EXPECT_THAT(run(call("ingot::unpack_int4", {packed, true}, tensor({1, 4}, DType::Int8))),
              ElementsAre(1, -1, -8, 7));
  EXPECT_THAT(run(call("ingot::unpack_int4", {packed, false}, tensor({1, 4}, DType::Int8))),
              ElementsAre(-1, 1, 7, -8));
}

TEST_F(Lowering, TransformsRealSignals) {
  const auto x = input({4, 2}, {1, 0, 2, 0, 3, 1, 4, 0});
  const auto spectrum = call("aten::_fft_r2c", {x, {0, 1}, 0, true}, tensor({4, 2}, DType::Complex64));
  EXPECT_THAT(run(call("aten::view_as_real_copy", {spectrum}, tensor({4, 2, 2}))),
              ::testing::Pointwise(::testing::DoubleNear(1e-6),
                                   {11, 0, 9, 0, -3, 2, -1, 2, -1, 0, -3, 0, -3, -2, -1, -2}));
  EXPECT_THAT(error_of(call("aten::erf", {spectrum}, tensor({4, 2}))), HasSubstr("complex numbers"));
}

TEST_F(Lowering, ErrorsNameTheOperatorAndTheCause) {
  const auto x = input({2, 3}, {});
  const auto failure = [&](const std::string& name, const std::vector<Given>& arguments) {
    function.body.clear();
    return error_of(call(name, arguments, tensor({2, 3})));
  };
  EXPECT_THAT(failure("aten::frobnicate.out", {x}),
              HasSubstr("does not know the operator aten::frobnicate.out"));
  EXPECT_THAT(failure("aten::_softmax", {x, 2, false}),
              AllOf(HasSubstr("aten::_softmax"), HasSubstr("dim 2")));
  EXPECT_THAT(failure("aten::_softmax", {x, 0.5, false}), HasSubstr("argument 2: expected an integer"));
  EXPECT_THAT(failure("aten::relu", {x, 1}), HasSubstr("with 1 arguments, not 2"));
  EXPECT_THAT(failure("aten::relu", {VariableId{99}}), HasSubstr("no value 99"));
  EXPECT_THAT(failure("aten::relu", {tensor({2, 3})}), HasSubstr("before anything defines it"));
  EXPECT_THAT(failure("aten::t_copy", {x}), HasSubstr("differs from the declared [2, 3]"));
}

TEST_F(Lowering, SaysWhyACallIsUnsupported) {
  const auto x = tensor({2, 3});
  EXPECT_EQ(why_unsupported(function, make_call("aten::relu", {x}, {x})), std::nullopt);
  EXPECT_EQ(why_unsupported(function, make_call("aten::view_copy", {x, {integer(), 3}}, {x})), std::nullopt);
  const auto complex = tensor({2}, DType::Complex64);
  EXPECT_THAT(why_unsupported(function, make_call("aten::relu", {complex}, {x})),
              Optional(HasSubstr("complex numbers")));
}

}  // namespace
}  // namespace ingot::ops
