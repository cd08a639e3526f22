#include "core/fork.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "core/thread_pool.h"
#include "support/each_device.h"

namespace ingot::testing {
namespace {

using Fork = EachDevice;

/// Whether `check` holds in a forked child, which must neither hang nor throw.
bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(30);
    [&]() noexcept { ::_exit(check() ? 0 : 1); }();
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

bool is_refused_for_the_fork(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.kind() == ErrorKind::Device &&
           std::string_view(error.what()).find("forked") != std::string::npos;
  }
  return false;
}

TEST_P(Fork, LeavesAGpuToTheParentAndTheCpuToBoth) {
  const ProgramCase test = frozen_case("plain/external_weights");
  const Program program = load(test);
  std::optional<Method> method = program.method();
  std::vector<Tensor> outputs = method->run(test.inputs());
  const std::vector<std::string> expected = bytes_of_each(outputs);

  const std::vector<std::function<void()>> uses{[&] { method->run(test.inputs()); },
                                                [&] { method->reset_state(); },
                                                [&] { program.method(); },
                                                [&] { outputs[0].to(Device::cpu()); },
                                                [&] { Device::open(GetParam()); },
                                                [&] { program.device().empty_cache(); },
                                                [&] { Tensor::empty(DType::Int8, {1}, program.device()); }};
  for (std::size_t i = 0; i < uses.size() && GetParam() != "cpu"; ++i) {
    EXPECT_TRUE(holds_in_child([&] { return is_refused_for_the_fork(uses[i]); })) << "use " << i;
  }
  EXPECT_TRUE(holds_in_child([&] {
    method.reset();
    outputs.clear();
    const Program own = Program::load(test.model(), {.device = Device::cpu(), .data_files = test.data_files});
    return !runtime::find_difference(own.method().run(test.inputs()), test.expected(), test.tolerance);
  }));
  EXPECT_EQ(bytes_of_each(outputs), expected);
  EXPECT_EQ(bytes_of_each(method->run(test.inputs())), expected);
}

INGOT_INSTANTIATE_ON(Fork, "cpu", "cuda", "vulkan");

TEST(ForkDuringCalls, GivesAChildThatGoesOnWithTheSameMethod) {
  const ProgramCase test = frozen_case("plain/external_weights");
  Method method =
      Program::load(test.model(), {.device = Device::cpu(), .data_files = test.data_files}).method();
  const std::vector<Tensor> inputs = test.inputs();
  std::vector<Tensor> outputs = method.run(inputs);
  const std::vector<std::string> expected = bytes_of_each(outputs);
  std::atomic<bool> done = false;
  std::latch serving(1);
  std::thread server([&] {
    for (serving.count_down(); !done;) method.run(inputs, outputs);
  });
  serving.wait();
  for (int round = 0; round < 10; ++round) {
    EXPECT_TRUE(holds_in_child([&] { return bytes_of_each(method.run(inputs)) == expected; }));
  }
  done = true;
  server.join();
}

TEST(ForkDuringCalls, GivesUpOnALongOneAndTellsTheChild) {
  std::latch entered(1);
  std::latch forked(1);
  std::thread caller([&] {
    const ForkBarrier barrier;
    entered.count_down();
    forked.wait();
  });
  entered.wait();
  EXPECT_TRUE(holds_in_child([] { return is_refused_for_the_fork([] { Device::open("cpu"); }); }));
  forked.count_down();
  caller.join();
  EXPECT_TRUE(holds_in_child([] { return Device::open("cpu") == Device::cpu(); }));
}

TEST(ForkedThreadPool, HasAllItsThreadsAgain) {
  ThreadPool pool(2);
  // Ends only if two threads are in it at once.
  const auto meet = [&] {
    std::latch both(2);
    pool.run(2, [&](std::int64_t /*task*/, int /*worker*/) { both.arrive_and_wait(); });
    return true;
  };
  meet();
  EXPECT_TRUE(holds_in_child(meet));
}

}  // namespace
}  // namespace ingot::testing
