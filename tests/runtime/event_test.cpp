// Calls that do not wait.
#include <gmock/gmock.h>

#include <future>

#include "core/cancellation.h"
#include "support/each_device.h"
#include "support/methods.h"
#include "support/scoped_variable.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor numbers(const std::vector<int64_t>& values) {
  Tensor tensor = Tensor::empty(DType::Int64, {std::ssize(values)});
  std::copy(values.begin(), values.end(), static_cast<int64_t*>(tensor.data()));
  return tensor;
}

std::vector<int64_t> numbers_in(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu());
  const auto* first = static_cast<const int64_t*>(host.data());
  return {first, first + host.element_count()};
}

std::optional<ErrorKind> error_from(const Event& event) {
  try {
    event.wait();
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

class Events : public EachDevice {
 protected:
  static Method method_of(const formats::Routine& routine) {
    return instance_of(planner_for(routine, device()));
  }

  /// table[indices], for three of each.
  static Method look_up() {
    formats::Routine routine;
    ops::Function& function = routine.function;
    function.variables.resize(3, {.type = {DType::Int64, {3}}});
    function.inputs = {{0}, {1}};
    function.body = {formats::make_call("aten::index_select",
                                        {{ops::VariableId{0}}, {int64_t{0}}, {ops::VariableId{1}}}, {{2}})};
    function.outputs = {{ops::VariableId{2}}};
    return method_of(routine);
  }

  /// Squares a matrix again and again, and returns the highest elements that it has ever got.
  static Method squarer(int64_t size, int products) {
    formats::Routine routine;
    ops::Function& function = routine.function;
    function.variables.resize(products + 3, {.type = {DType::Float32, {size, size}}});
    function.inputs = {{0}};
    for (int i = 0; i < products; ++i)
      function.body.push_back(
          formats::make_call("aten::mm", {{ops::VariableId{i}}, {ops::VariableId{i}}}, {{i + 1}}));
    const ops::VariableId state{products + 1};
    const ops::VariableId total{products + 2};
    function.states = {state};
    function.body.push_back(
        formats::make_call("aten::maximum", {{state}, {ops::VariableId{products}}}, {total}));
    function.body.push_back(formats::make_call("ingot::assign", {{total}}, {state}));
    function.outputs = {{total}};
    return method_of(routine);
  }

  static Tensor identity(int64_t size) {
    Tensor matrix = Tensor::empty(DType::Float32, {size, size});
    for (int64_t i = 0; i < size * size; ++i)
      static_cast<float*>(matrix.data())[i] = i % (size + 1) == 0 ? 1 : 0;
    return matrix.to(device());
  }
};

TEST_P(Events, ChainWithoutWaiting) {
  std::array methods{look_up(), look_up()};
  const Tensor rotation = numbers({1, 2, 0});
  Tensor table = numbers({10, 20, 30});
  std::vector<Event> events;
  for (int i = 0; i < 100; ++i) {
    std::vector<Tensor> outputs;
    events.push_back(methods[i % 2].start(std::vector{table, rotation}, outputs));
    table = outputs[0];
  }
  EXPECT_THAT(numbers_in(table), ElementsAre(20, 30, 10));
  for (const Event& event : events) EXPECT_TRUE(event.is_done());
  EXPECT_TRUE(Event().is_done());
}

TEST_P(Events, KeepTheirOrderWithCallsThatWaitAndWithCopies) {
  const ProgramCase test = frozen_case("ingot/v2");
  const Program program = load(test);
  Method add = program.method("add");
  Method read = program.method_sharing_state("forward", add);
  Method waiting = program.method("add");
  Method read_waiting = program.method_sharing_state("forward", waiting);
  const std::vector<Tensor> x = test.inputs();
  const Tensor reused = Tensor::empty(x[0].dtype(), x[0].shape(), device());
  for (int i = 0; i < 20; ++i) {
    std::vector<Tensor> outputs;
    reused.copy_from(x[0]);
    add.start({&reused, 1}, outputs);
    reused.copy_from(test.expected()[0]);
    waiting.run(x);
  }
  EXPECT_EQ(bytes_of_each(read.run(x)), bytes_of_each(read_waiting.run(x)));
}

TEST_P(Events, OutliveTheirMethodAndInputs) {
  std::vector<Tensor> outputs;
  const Event event = look_up().start(std::vector{numbers({4, 5, 6}), numbers({2, 2, 0})}, outputs);
  std::async(std::launch::async, [&] { event.wait(); }).get();
  EXPECT_THAT(numbers_in(outputs[0]), ElementsAre(6, 6, 4));
}

TEST_P(Events, BringAnErrorToItsOwnCallAndToThoseThatReadItsOutputs) {
  Method method = look_up();
  const Tensor table = numbers({2, 1, 0});
  std::array<std::vector<Tensor>, 4> outputs;
  const Event before = method.start(std::vector{table, numbers({0, 1, 2})}, outputs[0]);
  const Event bad = method.start(std::vector{table, numbers({0, 7, 2})}, outputs[1]);
  const Event after = method.start(std::vector{table, outputs[0][0]}, outputs[2]);
  EXPECT_EQ(error_from(after), std::nullopt);
  const Event reader = method.start(std::vector{outputs[1][0], table}, outputs[3]);
  EXPECT_THAT([&] { reader.wait(); }, ThrowsMessage<Error>(HasSubstr("out of range")));
  EXPECT_EQ(error_from(before), std::nullopt);
  EXPECT_EQ(error_from(bad), ErrorKind::BadInput);
  EXPECT_EQ(error_from(bad), ErrorKind::BadInput);
  EXPECT_THAT(numbers_in(outputs[2][0]), ElementsAre(0, 1, 2));
}

TEST_P(Events, TellOfAnErrorThatNobodyWaitedFor) {
  std::string notices;
  set_notice_handler([&](std::string_view text) { notices += text; });
  Method method = look_up();
  std::vector<Tensor> outputs;
  method.start(std::vector{numbers({2, 1, 0}), numbers({0, 7, 2})}, outputs);
  device().empty_cache();
  set_notice_handler({});
  EXPECT_THAT(notices, HasSubstr("out of range"));
}

TEST_P(Events, WriteIntoGivenOutputsOrRefuseThem) {
  Method method = look_up();
  const std::vector inputs{numbers({4, 5, 6}).to(device()), numbers({2, 1, 0})};
  const Tensor mine = Tensor::empty(DType::Int64, {3}, device());
  std::vector outputs{mine};
  method.start(inputs, outputs).wait();
  EXPECT_THAT(numbers_in(mine), ElementsAre(6, 5, 4));
  outputs = {inputs[0]};
  EXPECT_THAT([&] { method.start(inputs, outputs); }, ThrowsMessage<Error>(HasSubstr("apart from")));
}

TEST_P(Events, CanBeCancelledAndThenGuardTheState) {
  if (device().description().starts_with("Emulated")) GTEST_SKIP() << "it would take hours; see tests/metal";
  // Long enough for several submissions, without the tensor cores.
  const ScopedVariable slow("INGOT_DISABLE", "split_floats");
  const int64_t size = device().backend().is_hardware_gpu()       ? 4096
                       : device().backend().capabilities().is_gpu ? 256
                                                                  : 128;
  Method method = squarer(size, 30);
  const std::vector inputs{identity(size)};
  std::vector<Tensor> outputs;
  // On a busy machine the first call may end before the second is cancelled. Such a try shows nothing.
  bool was_in_time = false;
  for (int attempt = 0; !was_in_time; ++attempt) {
    ASSERT_LT(attempt, 100);
    method.reset_state();
    std::vector<Tensor> queued_outputs;
    const Event running = method.start(inputs, outputs);
    const Event queued = method.start(outputs, queued_outputs);
    queued.cancel();
    was_in_time = !running.is_done();
    const std::optional<ErrorKind> error = error_from(queued);
    ASSERT_TRUE(!was_in_time || error == ErrorKind::Cancelled);
    EXPECT_EQ(error_from(running), std::nullopt);
  }
  // That one never began, so the state is whole.
  EXPECT_EQ(bytes_of_each(method.run(inputs)), bytes_of_each(inputs));

  struct AtOnce final : CancellationScope {
    bool is_cancelled() override { return true; }
  };
  const auto run_cancelled = [&] {
    const AtOnce cancellation;
    method.run(inputs);
  };
  EXPECT_THAT(run_cancelled, ThrowsMessage<Error>(HasSubstr("the call was cancelled")));
  EXPECT_THAT([&] { method.run(inputs); }, ThrowsMessage<Error>(HasSubstr("reset_state")));
  EXPECT_THAT([&] { method.start(inputs, outputs).wait(); }, ThrowsMessage<Error>(HasSubstr("reset_state")));
  method.reset_state();
  EXPECT_EQ(bytes_of_each(method.run(inputs)), bytes_of_each(inputs));
}

TEST_P(Events, ServeManyThreads) {
  const auto rotate_often = [] {
    Method method = look_up();
    Tensor table = numbers({10, 20, 30});
    for (int i = 0; i < 100; ++i) {
      const std::vector inputs{table, numbers({1, 2, 0})};
      std::vector<Tensor> outputs;
      i % 7 == 0 ? method.run(inputs, outputs) : static_cast<void>(method.start(inputs, outputs).is_done());
      table = outputs[0];
    }
    return numbers_in(table);
  };
  std::array<std::future<std::vector<int64_t>>, 4> threads;
  for (auto& thread : threads) thread = std::async(std::launch::async, rotate_often);
  for (auto& thread : threads) EXPECT_THAT(thread.get(), ElementsAre(20, 30, 10));
}

INGOT_INSTANTIATE_ON(Events, "cpu", "cuda", "metal", "vulkan");

}  // namespace
}  // namespace ingot::testing
