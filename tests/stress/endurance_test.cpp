#include "stress/holdings.h"
#include "support/each_device.h"

namespace ingot::testing {
namespace {

class Endurance : public EachDevice {
 protected:
  /// The first times may fill pools and caches, of which each thread that compiles has its own.
  static void expect_steady(int times, const std::function<void()>& work) {
    const int measured = is_slow() ? times / 50 : times;
    // On a busy machine it can be long before every thread has had a task. Sanitized builds count no heap.
    const int warm_up = 3 + std::min((kIsOptimised ? times : measured) / 2, 500);
    for (int time = 0; time < warm_up; ++time) work();
    const Holdings before(device());
    for (int time = 0; time < measured; ++time) work();
    // Lavapipe may keep a destroyed pipeline until its next submission. A leak only grows with more work.
    for (int time = 0; time < 30 && has_heap_grown(before, device()); ++time) work();
    expect_no_growth(before, device());
  }
};

TEST_P(Endurance, CallsGrowNoMemory) {
  const ProgramCase test = frozen_case("plain/external_weights");
  Method method = load(test).method();
  const std::vector<Tensor> inputs = test.inputs();
  // Each call makes new outputs.
  expect_steady(100'000, [&] { method.run(inputs); });
  EXPECT_EQ(runtime::find_difference(method.run(inputs), test.expected(), test.tolerance), std::nullopt);
}

TEST_P(Endurance, RefusedCallsGrowNoMemory) {
  Method method = load(frozen_case("mps/embedding")).method();
  const std::vector<Tensor> out_of_range = runtime::sample_inputs(method.inputs(), 1'000'000);
  expect_steady(5'000, [&] { EXPECT_THROW(method.run(out_of_range), Error); });
}

TEST_P(Endurance, LoadsGrowNoMemory) {
  const ProgramCase test = frozen_case("plain/external_weights");
  expect_steady(1'000, [&] {
    const std::vector<Tensor> outputs = load(test).method().run(test.inputs());
    EXPECT_EQ(runtime::find_difference(outputs, test.expected(), test.tolerance), std::nullopt);
  });
}

INGOT_INSTANTIATE_ON(Endurance, "cpu", "cuda", "vulkan");

}  // namespace
}  // namespace ingot::testing
