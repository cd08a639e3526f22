#include "tools/profile.h"
#include "support/methods.h"

#include "chain.h"
#include "formats/common/module_names.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;

class Profile : public Chain {
 protected:
  std::vector<KernelProfile> profile(const std::vector<Tensor>& arguments, int runs = 1) {
    Method method = instance_of(planner_for(routine, Device::cpu()));
    return tools::median_profile(method, arguments, runs);
  }

  void embed(ops::VariableId ids, int64_t rows) {
    call("embedding", {add_weight("table", 0, {rows, 8}), ids});
    std::vector<ops::Argument>& arguments = routine.function.body.back().arguments;
    arguments.insert(arguments.end(), {{int64_t{-1}}, {false}, {false}});
  }
};

TEST_F(Profile, CountsTheWorkOfAFusedProduct) {
  call("tanh", {call("mm", {input, add_weight("w", 1, {8, 8})}, "block.fc")}, "block.act");
  const std::vector<KernelProfile> kernels = profile(inputs);
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_EQ(kernels[0].flops, 2 * 4 * 8 * 8 + 4 * 8);
  EXPECT_EQ(kernels[0].bytes, (4 * 8 + 8 * 8 + 4 * 8) * sizeof(float));
  EXPECT_EQ(tools::kernel_label(kernels[0], 0), "0: mm, tanh (block.{fc, act})");
}

TEST_F(Profile, CountsOnlyTheRowsThatAnEmbeddingReads) {
  const ops::VariableId ids = add_tensor({.type = {DType::Int64, {4}}});
  routine.function.inputs = {ids};
  embed(ids, 1000);
  const KernelProfile kernel =
      profile(runtime::sample_inputs(std::vector<TensorSpec>{{DType::Int64, {4}}})).at(0);
  EXPECT_EQ(kernel.bytes, 4 * sizeof(int64_t) + sizeof(float) * 2 * 4 * 8);
  EXPECT_EQ(kernel.flops, 0);
}

TEST_F(Profile, OutlastsAPositionThatRunsOffItsTable) {
  const ops::VariableId position = add_tensor({.type = {DType::Int64, {4}}});
  routine.function.states = {position};
  embed(position, 3);
  routine.function.body.push_back(
      formats::make_call("aten::add.Scalar", {{position}, {int64_t{1}}, {int64_t{1}}}, {position}));
  EXPECT_FALSE(profile(inputs, 10).empty());
}

TEST_F(Profile, TakesMissingModulesFromTheWeights) {
  const ops::VariableId prepared = call("neg", {add_weight("layers.0.fc.weight", 1)});
  const ops::VariableId x = call("cos", {call("mul.Tensor", {input, prepared})});
  call("mul.Tensor", {call("mul.Tensor", {x, add_weight("top", 2)}), add_weight("a.weight", 3)}, "given");
  formats::name_calls_after_weights(routine.function);
  std::vector<std::string> origins;
  for (const ops::Call& made : routine.function.body) origins.push_back(made.origin);
  EXPECT_THAT(origins, ElementsAre("layers.0.fc", "layers.0.fc", "", "", "given"));
}

TEST(ProfileText, GivesRatesAndKeepsAFilesBytesFromTheTerminal) {
  const KernelProfile kernel{"map", {1, 8}, {"aten::add.out (a\033[2J\xc2\x9b\"\xff (b))"}, 6000, 2, 10000};
  EXPECT_EQ(tools::gigabytes_per_second(kernel), 3);
  EXPECT_EQ(tools::gigaflops_per_second(kernel), 5);
  EXPECT_EQ(tools::kernel_label(kernel, 7), "7: add (a\\x1b[2J\\x9b\"\xff (b))");
  EXPECT_THAT(tools::kernel_json(kernel),
              ::testing::HasSubstr("\"modules\": [\"a\\u001b[2J\xc2\x9b\\\"\xef\xbf\xbd (b)\"]"));
}

}  // namespace
}  // namespace ingot::testing
