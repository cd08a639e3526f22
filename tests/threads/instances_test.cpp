// A program of its own, so that it is quick to build under ThreadSanitizer: see the preset `threads`.
#include <future>
#include <latch>

#include "ir/build.h"
#include "support/each_device.h"
#include "support/scoped_variable.h"

namespace ingot::testing {
namespace {

using Threads = EachDevice;

constexpr int kThreads = 8;
constexpr int kCalls = 6;

/// The outputs of a run of calls on a new instance. Each `variation` has other numbers and, where the method
/// allows it, other shapes.
std::vector<std::vector<std::string>> history(const Program& program, const ProgramCase& test,
                                              int variation) {
  Method method = program.method(test.method);
  std::vector<std::vector<std::string>> results;
  for (int call = 0; call < kCalls; ++call) {
    std::vector<Tensor> inputs = test.inputs();
    if (inputs[0].dtype() == DType::Float32)
      *static_cast<float*>(inputs[0].data()) += static_cast<float>(variation + call);
    if (method.inputs()[0].dynamic && (variation + call) % 2 == 0)
      inputs = runtime::sample_inputs(method.inputs());
    results.push_back(bytes_of_each(method.run(inputs)));
  }
  return results;
}

TEST_P(Threads, WithTheirOwnInstancesGiveTheResultsOfOne) {
  // Weights that are folded and packed, state, a shape that a value decides, and a plan for each shape.
  std::vector<std::string> names{"plain/external_weights", "plain/mutable_buffer_initialised",
                                 "current/shape_from_data"};
  if (!is_slow())
    names.insert(names.end(), {"mps/v1.4.1_cnn", "mps/llama_kv_cache_fp16", "plain/dynamic_shapes"});
  for (const std::string& name : names) {
    // Tuning goes by the clock, and its choices differ in the last bits.
    const ScopedVariable untuned("INGOT_VARIANT", "0");
    const ProgramCase test = frozen_case(name);
    const Program program = load(test);
    // The threads go first, so that they race to compile and to place the weights.
    std::latch start(kThreads);
    std::vector<std::future<std::vector<std::vector<std::string>>>> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.push_back(std::async(std::launch::async, [&, thread] {
        start.arrive_and_wait();
        return history(program, test, thread);
      }));
    }
    const Method keeps_kernels = [&] {
      for (const auto& thread : threads) thread.wait();
      Method method = program.method(test.method);
      method.run(test.inputs());
      return method;
    }();
    for (int thread = 0; thread < kThreads; ++thread) {
      EXPECT_TRUE(threads[thread].get() == history(program, test, thread)) << name << ", thread " << thread;
    }
  }
}

// The programs above are too small for the CPU device to share their work out.
TEST_P(Threads, ContendForTheDeviceWithLargeKernels) {
  Sample sample;
  const ir::Value product =
      ir::matmul_transposed(sample.input(DType::Float32, {48, 64}), sample.weight(DType::Float32, {256, 64}));
  sample.expect(ir::softmax(product, 1));
  const schedule::Plan plan = plan_for(sample.graph, device().backend().capabilities());
  const auto result = [&] {
    DeviceRun run(plan, device());
    run.load(sample);
    for (int call = 0; call < kCalls; ++call) run.run();
    return run.outputs()[0].bytes;
  };
  const std::vector<std::byte> alone = result();
  std::vector<std::future<std::vector<std::byte>>> threads(kThreads);
  for (auto& thread : threads) thread = std::async(std::launch::async, result);
  for (auto& thread : threads) EXPECT_TRUE(thread.get() == alone);
}

INGOT_INSTANTIATE_ON(Threads, "cpu", "cuda", "metal", "vulkan");

}  // namespace
}  // namespace ingot::testing
