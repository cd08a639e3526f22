
#include <gmock/gmock.h>

#include <thread>

#include "formats/pte/file.h"
#include "ir/build.h"
#include "support/corpus.h"
#include "support/methods.h"

namespace ingot::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor floats_shaped(Shape shape, const std::vector<float>& values) {
  Tensor tensor = Tensor::empty(DType::Float32, std::move(shape));
  std::copy(values.begin(), values.end(), static_cast<float*>(tensor.data()));
  return tensor;
}

std::vector<float> floats_in(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu());
  const auto* first = static_cast<const float*>(host.data());
  return {first, first + host.element_count()};
}

std::string difference_from(const ProgramCase& test, const std::vector<Tensor>& outputs) {
  return runtime::find_difference(outputs, test.expected(), test.tolerance).value_or("");
}

class MethodOn : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const auto devices = Device::list();
    const auto is_wanted = [](const DeviceInfo& info) {
      return info.available && info.name.starts_with(GetParam());
    };
    if (std::none_of(devices.begin(), devices.end(), is_wanted))
      GTEST_SKIP() << "no " << GetParam() << " device";
  }

  static Device device() { return Device::open(GetParam()); }
  static Program load(const ProgramCase& test) {
    return Program::load(test.model(), {.device = device(), .data_files = test.data_files});
  }

  /// Transposes a float32 matrix of at most 100 by 100: wrong if its output is written over its input.
  static Method transposer() {
    formats::Routine routine;
    ops::Function& function = routine.function;
    function.variables.resize(2, {.type = {DType::Float32, {100, 100}}, .dynamic = true});
    function.inputs = {{0}};
    function.body = {formats::make_call("aten::permute_copy",
                                        {{ops::VariableId{0}}, formats::list_argument({1, 0})}, {{1}})};
    function.outputs = {{ops::VariableId{1}}};
    return instance_of(planner_for(routine, device()));
  }
};

TEST_P(MethodOn, ReusesOutputsThatFitAndReplacesOthers) {
  Method method = transposer();
  const std::vector inputs{floats_shaped({2, 3}, {1, 2, 3, 4, 5, 6})};
  const Tensor mine = Tensor::empty(DType::Float32, {3, 2});
  std::vector outputs{mine, mine};
  method.run(inputs, outputs);
  EXPECT_EQ(outputs.size(), 1);
  EXPECT_THAT(floats_in(mine), ElementsAre(1, 4, 2, 5, 3, 6));

  outputs = {Tensor::empty(DType::Float32, {6})};
  method.run(inputs, outputs);
  EXPECT_THAT(outputs[0].shape(), ElementsAre(3, 2));
  EXPECT_EQ(outputs[0].device(), device());
}

TEST_P(MethodOn, TakesStridedAndUnalignedTensors) {
  Method method = transposer();
  const Tensor memory = floats_shaped({5}, {0, 1, 2, 3, 4}).to(device());
  const Tensor unaligned(memory.storage(), DType::Float32, {2, 2}, {2, 1}, 1);
  const Tensor strided(memory.storage(), DType::Float32, {2, 2}, {1, 3});
  EXPECT_THAT(floats_in(method.run({&unaligned, 1})[0]), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(floats_in(method.run({&strided, 1})[0]), ElementsAre(0, 1, 3, 4));

  std::vector outputs{strided};
  method.run(std::vector{floats_shaped({2, 2}, {5, 6, 7, 8})}, outputs);
  EXPECT_THAT(floats_in(memory), ElementsAre(5, 6, 2, 7, 8));
}

TEST_P(MethodOn, MayWriteOverItsInput) {
  Method method = transposer();
  const Tensor original = runtime::sample_inputs(method.inputs())[0];
  const std::vector<Tensor> expected = method.run({&original, 1});
  std::vector tensors{runtime::sample_inputs(method.inputs())[0].to(device())};
  const void* address = tensors[0].data();
  method.run(tensors, tensors);
  EXPECT_EQ(tensors[0].data(), address);
  EXPECT_EQ(floats_in(tensors[0]), floats_in(expected[0]));

  tensors = {
      floats_shaped({1, 2}, {1, 2}).to(device())};  // here the output replaces the only owner of the input
  method.run(tensors, tensors);
  EXPECT_THAT(floats_in(tensors[0]), ElementsAre(1, 2));
}

TEST_P(MethodOn, KeepsStatePerInstanceUntilReset) {
  for (const char* name : {"plain/mutable_buffer", "plain/mutable_buffer_initialised", "mps/mutable_buffer",
                           "current/viewed_state"}) {
    const ProgramCase test = frozen_case(name);
    const Program program = load(test);
    Method method = program.method();
    EXPECT_EQ(difference_from(test, method.run(test.inputs())), "") << name;
    EXPECT_NE(difference_from(test, method.run(test.inputs())), "") << name;
    EXPECT_EQ(difference_from(test, program.method().run(test.inputs())), "") << name;
    method.reset_state();
    EXPECT_EQ(difference_from(test, method.run(test.inputs())), "") << name;
  }
}

TEST_P(MethodOn, SharesStateWithItsPeersOnly) {
  const ProgramCase test = frozen_case("ingot/v2");
  const Program program = load(test);
  Method add = program.method("add");
  Method read = program.method_sharing_state("forward", add);
  const std::vector<Tensor> x = test.inputs();
  add.run(x);
  EXPECT_THAT(floats_in(read.run(x)[0]), ElementsAre(21, 42, 63, 84));
  EXPECT_EQ(difference_from(test, program.method("forward").run(x)), "");
  add.reset_state();
  EXPECT_EQ(difference_from(test, read.run(x)), "");
  EXPECT_THAT([&] { load(test).method_sharing_state("forward", add); },
              ThrowsMessage<Error>(HasSubstr("another program")));
}

TEST_P(MethodOn, TakesTurnsOnSharedState) {
  const ProgramCase test = frozen_case("ingot/v2");
  const Program program = load(test);
  Method read = program.method("forward");
  const std::vector<Tensor> x = test.inputs();
  const auto add_many = [&] {
    Method add = program.method_sharing_state("add", read);
    for (int i = 0; i < 100; ++i) add.run(x);
  };
  std::thread other(add_many);
  add_many();
  other.join();
  EXPECT_THAT(floats_in(read.run(x)[0]), ElementsAre(2011, 4022, 6033, 8044));
}

TEST_P(MethodOn, PlansAgainWhenAValueDecidesAShape) {
  const ProgramCase test = frozen_case("current/shape_from_data");
  Method method = load(test).method();
  const std::vector<Tensor> inputs = test.inputs();
  for (const int64_t length : {2, 5, 2, 6}) {
    *static_cast<int64_t*>(inputs[1].data()) = length;
    const Tensor output = method.run(inputs)[0];
    EXPECT_THAT(output.shape(), ElementsAre(length, 2));
    EXPECT_EQ(floats_in(output).back(), 2 * floats_in(inputs[0])[2 * length - 1]);
  }
}

TEST_P(MethodOn, SharesWeightsAndGivesThemBack) {
  const ProgramCase test = frozen_case("mps/v1.4.1_cnn_fp16");
  const auto allocated = [] { return device().memory_use().allocated_bytes; };
  load(test).method().run(test.inputs());  // whatever a device keeps for good
  const std::size_t at_start = allocated();
  {
    const Program program = load(test);
    Method first = program.method();
    first.run(test.inputs());
    const std::size_t for_first = allocated() - at_start;
    Method second = program.method();
    second.run(test.inputs());
    EXPECT_LT(allocated() - at_start, 2 * for_first);
  }
  EXPECT_EQ(allocated(), at_start);
}

TEST_P(MethodOn, RunsInstancesOnSeveralThreads) {
  const ProgramCase test = frozen_case("mps/v1.4.1_cnn");
  const Program program = load(test);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Method method = program.method();
      for (int call = 0; call < 5; ++call) EXPECT_EQ(difference_from(test, method.run(test.inputs())), "");
    });
  }
}

TEST_P(MethodOn, ProfilesEachKernel) {
  const ProgramCase test = frozen_case("mps/v1.4.1_cnn");
  Method method = load(test).method();
  const std::vector<KernelProfile> kernels = method.profile(test.inputs());
  ASSERT_EQ(kernels.size(), method.stats().kernels);
  EXPECT_THAT(kernels.front().origins, ::testing::Contains(HasSubstr("aten::")));
  for (const KernelProfile& kernel : kernels) EXPECT_GT(kernel.bytes, 0);
}

INSTANTIATE_TEST_SUITE_P(, MethodOn, ::testing::Values("cpu", "cuda", "metal", "vulkan"),
                         [](const auto& test) { return test.param; });

Method cpu_method(const ProgramCase& test, std::string_view name = {}) {
  return Program::load(test.model(), {.device = Device::cpu(), .data_files = test.data_files}).method(name);
}

TEST(Program, NamesWrongInputs) {
  const ProgramCase test = frozen_case("current/shape_from_data");
  Method method = cpu_method(test);
  const auto expect_refusal = [&](const std::vector<Tensor>& inputs, const char* reason) {
    EXPECT_THAT([&] { method.run(inputs); },
                ThrowsMessage<Error>(AllOf(HasSubstr(test.model()), HasSubstr(reason))));
  };
  const Tensor length = test.inputs()[1];
  expect_refusal({}, "takes 2 inputs (float32[6, 2], int64[]), but was given 0");
  expect_refusal({Tensor::empty(DType::Float64, {6, 2}), length},
                 "input 0 is float64[6, 2], but must be float32[6, 2]");
  expect_refusal({Tensor::empty(DType::Float32, {12}), length}, "input 0 is float32[12]");
  expect_refusal({Tensor(), length}, "undefined");
  EXPECT_EQ(difference_from(test, method.run(test.inputs())), "");
}

TEST(Program, TakesAnyValueForADynamicNumberAndOneForAFixedOne) {
  const ProgramCase test = frozen_case("current/number_inputs");
  Method method = cpu_method(test);
  const std::vector<Tensor> inputs = runtime::sample_inputs(method.inputs(), 7);
  EXPECT_EQ(*static_cast<const int64_t*>(method.run(inputs)[1].data()), 8);
  *static_cast<int64_t*>(inputs[2].data()) = 6;
  EXPECT_THAT([&] { method.run(inputs); },
              ThrowsMessage<Error>(HasSubstr("input 2 is 6, but export fixed it at 5")));
}

TEST(Program, HoldsDynamicShapesToTheirBounds) {
  Method method = cpu_method(frozen_case("plain/dynamic_shapes"));
  std::vector<TensorSpec> specs = method.inputs();
  EXPECT_EQ(method.run(runtime::sample_inputs(specs))[0].shape(), method.outputs()[0].shape);
  ++specs[0].shape[0];
  EXPECT_THAT([&] { method.run(runtime::sample_inputs(specs)); }, ThrowsMessage<Error>(HasSubstr("at most")));
}

TEST(Program, RunsConstantMethodsAndListsTheOthers) {
  const ProgramCase test = frozen_case("plain/several_methods");
  int constants = 0;
  for (const std::string& name : Program::load(test.model(), {.device = Device::cpu()}).method_names()) {
    Method method = cpu_method(test, name);
    if (!method.inputs().empty()) continue;
    ++constants;
    EXPECT_EQ(method.run({})[0].dtype(), method.outputs()[0].dtype);
  }
  EXPECT_EQ(constants, 3);
  EXPECT_THAT([&] { cpu_method(test, "absent"); },
              ThrowsMessage<Error>(AllOf(HasSubstr("absent"), HasSubstr("score"))));
}

TEST(Program, LoadsFromBytesAtAnyAddress) {
  const ProgramCase test = frozen_case("mps/v1.4.1_cnn");
  const formats::SharedBytes file = formats::pte::map_file(test.model());
  auto copy = std::make_shared<std::vector<std::byte>>(file.bytes.size() + 1);
  const std::span shifted = std::span(*copy).subspan(1);
  std::copy(file.bytes.begin(), file.bytes.end(), shifted.begin());
  Method method = Program::load(shifted, std::move(copy), {.device = Device::cpu()}).method();
  EXPECT_EQ(difference_from(test, method.run(test.inputs())), "");
}

TEST(Program, TakesWeightsByName) {
  const ProgramCase test = frozen_case("plain/external_weights");
  LoadOptions options{.device = Device::cpu()};
  const auto run = [&] { return Program::load(test.model(), options).method().run(test.inputs()); };
  EXPECT_THAT(run, ThrowsMessage<Error>(HasSubstr("give the .ptd file")));

  const formats::Routine routine = test.read();
  for (const ops::Variable& variable : routine.function.variables) {
    if (variable.name.empty() || !variable.weight) continue;
    options.weights[variable.name] =
        runtime::converted(runtime::host_tensor(variable.weight), DType::Float64);
  }
  EXPECT_EQ(difference_from(test, run()), "");

  options.weights.begin()->second = Tensor::empty(DType::Float32, {1, 1, 7});
  EXPECT_THAT(run, ThrowsMessage<Error>(HasSubstr("is float32[1, 1, 7], but the program needs")));
}

TEST(Recipes, SmallAndLargeOnesAreComputed) {
  for (const int64_t count : {3, 50'000}) {
    ir::Graph inner;
    inner.outputs = {ir::cast(ir::iota(inner, {count}, 0), DType::Float32).id};
    ir::Graph outer;
    outer.outputs = {(ir::constant(outer, ir::Weight::derive(inner)) * 2.0).id};
    EXPECT_EQ(floats_in(runtime::host_tensor(ir::Weight::derive(outer))).back(), 2 * (count - 1));
  }
}

}  // namespace
}  // namespace ingot::testing
