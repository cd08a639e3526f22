#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include "support/case_list.h"
#include "support/device_run.h"

namespace {
std::atomic<long> allocation_count = 0;
}

// The deletions are replaced too, so that the sanitizers see matching pairs.
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocation_count;
  return std::malloc(size == 0 ? 1 : size);
}
void* operator new(std::size_t size) {
  void* const memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

namespace ingot::testing {
namespace {

schedule::Plan cpu_plan(const Sample& sample) {
  return plan_for(sample.graph, Device::cpu().backend().capabilities());
}

std::size_t bytes_held() { return Device::cpu().memory_use().allocated_bytes; }

TEST(CpuExecutable, WarmCallsAllocateNothing) {
  for (const DeviceCase& entry : device_cases()) {
    if (!entry.name.ends_with("float32")) continue;
    Sample sample;
    entry.build(sample);
    if (sample.has_bad_index) continue;
    DeviceRun run(cpu_plan(sample), Device::cpu());
    run.load(sample);
    run.run();
    const long before = allocation_count;
    run.run();
    EXPECT_EQ(allocation_count, before) << entry.family << ", " << entry.name;
  }
}

TEST(CpuExecutable, PlansShareOnePackedCopyOfAWeight) {
  constexpr std::size_t kWeightBytes = std::size_t{1024} * 1024 * sizeof(float);
  const auto weight = ir::Weight::own({kF32, {1024, 1024}}, std::vector<std::byte>(kWeightBytes));
  const std::size_t before = bytes_held();
  std::vector<std::unique_ptr<DeviceRun>> runs;
  for (const int64_t rows : {20, 24, 30}) {
    Sample sample;
    sample.expect(
        ir::matmul_transposed(sample.input(kF32, {rows, 1024}), ir::constant(sample.graph, weight)));
    runs.push_back(std::make_unique<DeviceRun>(cpu_plan(sample), Device::cpu()));
  }
  EXPECT_GE(bytes_held() - before, kWeightBytes);
  EXPECT_LT(bytes_held() - before, 2 * kWeightBytes);
  runs.clear();
  EXPECT_EQ(bytes_held(), before);
}

TEST(CpuExecutable, QuantisedWeightsStayNarrow) {
  Sample sample;
  const ir::Value weight =
      ir::cast(sample.weight(DType::Int8, {64, 16384}), kF32) * sample.weight(kF32, {64, 1});
  sample.expect(ir::matmul_transposed(sample.input(kF32, {12, 16384}), weight));
  const std::size_t before = bytes_held();
  const DeviceRun run(cpu_plan(sample), Device::cpu());
  EXPECT_LT(bytes_held() - before, weight.type().byte_count());
}

// Of callers that meet, one gets the pool and the others work alone, so this also varies the threads of a
// call.
TEST(CpuExecutable, ConcurrentCallsGiveTheSameBits) {
  Sample sample;
  const ir::Value hidden =
      ir::matmul_transposed(sample.input(kF32, {100, 300}), sample.weight(kF32, {400, 300}));
  sample.expect(ir::softmax(hidden, 0));
  const schedule::Plan plan = cpu_plan(sample);
  const auto compute = [&] {
    DeviceRun run(plan, Device::cpu());
    run.load(sample);
    for (int call = 0; call < 20; ++call) run.run();
    return run.outputs().front().bytes;
  };
  std::vector<std::vector<std::byte>> results(4);
  std::vector<std::thread> callers;
  callers.reserve(results.size());
  for (std::vector<std::byte>& result : results) callers.emplace_back([&] { result = compute(); });
  for (std::thread& caller : callers) caller.join();
  const std::vector<std::byte> alone = compute();
  for (const std::vector<std::byte>& result : results) EXPECT_TRUE(result == alone);
}

}  // namespace
}  // namespace ingot::testing
