// What is particular to the Vulkan device. tests/devices and tests/corpus check its arithmetic.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "devices/vulkan/api.h"
#include "devices/vulkan/backend.h"
#include "ingot/error.h"
#include "ingot/program.h"
#include "support/device_run.h"
#include "support/paths.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;
using vulkan::Features;
using Bytes = std::vector<std::uint8_t>;

class Vulkan : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string reason;
    if (!find_device("vulkan", reason)) GTEST_SKIP() << reason;
  }

  /// A device of the test's own, with no more than an Apple GPU has.
  static Backend& narrow_device(const std::function<void(Features&)>& restrict = [](Features&) {}) {
    return vulkan::open_restricted(0, [&](Features& features) {
      features = vulkan::under_profile(features, "apple");
      restrict(features);
    });
  }

  static std::string device_failure(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      return error.kind() == ErrorKind::Device ? error.what() : "another kind of error";
    }
    return "no error";
  }
};

TEST_F(Vulkan, MovesBytesWithAndWithoutAMapping) {
  for (const bool may_map : {true, false}) {
    Backend& device = narrow_device([&](Features& features) { features.has_unified_memory &= may_map; });
    Bytes expected((9 << 20) + 3);  // three pieces, the last a short one
    Random random(1);
    for (std::size_t i = 0; i < expected.size(); i += 61)
      expected[i] = static_cast<std::uint8_t>(random.bits());
    std::iota(expected.begin(), expected.begin() + 4096, 1);
    const auto storage = device.allocate(expected.size());
    auto* const start = static_cast<std::byte*>(storage->address);
    device.upload(start, expected.data(), expected.size());

    for (const auto& [offset, size] : {std::pair{1, 2}, {6, 3}, {13, 100}, {256, 64}}) {
      device.fill_zero(start + offset, size);
      std::memset(&expected[offset], 0, size);
    }
    for (const int offset : {5001, 7}) {  // apart, and overlapping
      device.copy(start + offset, start + 1, 1000);
      std::memmove(&expected[offset], &expected[1], 1000);
    }
    Bytes actual(expected.size());
    device.download(actual.data(), start, actual.size());
    EXPECT_TRUE(actual == expected) << "mapping allowed: " << may_map;
  }
}

TEST_F(Vulkan, JoinsFreedPiecesAndReturnsThemToTheDriver) {
  constexpr std::size_t kCount = 10000;  // more than the 4096 allocations that a driver must allow
  Backend& device = narrow_device();
  std::vector<std::shared_ptr<const Storage>> pieces(kCount);
  for (auto& piece : pieces) piece = device.allocate(1000);
  const MemoryUse full = device.memory_use();
  EXPECT_EQ(full.allocated_bytes, kCount * 1000);
  for (const std::size_t first : {0, 1}) {
    for (std::size_t i = first; i < kCount; i += 2) pieces[i].reset();
  }
  device.allocate(kCount * 1000);
  EXPECT_EQ(device.memory_use().reserved_bytes, full.reserved_bytes);
  device.empty_cache();
  EXPECT_EQ(device.memory_use().reserved_bytes, 0);
}

TEST_F(Vulkan, GoesOnAfterRunningOutOfMemory) {
  Backend& device = vulkan::open(0);
  const std::size_t before = device.memory_use().allocated_bytes;
  for (const std::size_t size : {std::size_t{1} << 50, ~std::size_t{0}}) {
    EXPECT_THAT(device_failure([&] { device.allocate(size); }), HasSubstr("out of memory"));
  }
  EXPECT_EQ(device.memory_use().allocated_bytes, before);
  Sample sample;
  sample.expect(-sample.input(DType::Float32, {5}));
  EXPECT_EQ(disagreement(sample, Device(device)), "");
}

TEST_F(Vulkan, ReportsALostDeviceAndGoesOnWithAnother) {
  const std::string path = test_data_dir() + "/programs/mps/linear/model.pte";
  const auto run_on_zeros = [](Method& method) {
    std::vector<Tensor> inputs;
    for (const TensorSpec& spec : method.inputs()) {
      const Tensor& input = inputs.emplace_back(Tensor::empty(spec.dtype, spec.shape, Device::cpu()));
      std::memset(input.data(), 0, input.byte_count());
    }
    return method.run(inputs);
  };
  auto& api = const_cast<vulkan::Api&>(vulkan::api());
  const PFN_vkQueueSubmit submit = api.QueueSubmit;
  {
    Method method = Program::load(path, {.device = Device(narrow_device())}).method();
    run_on_zeros(method);
    api.QueueSubmit = [](VkQueue, uint32_t, const VkSubmitInfo*, VkFence) { return VK_ERROR_DEVICE_LOST; };
    for (int call = 0; call < 2; ++call)
      EXPECT_THAT(device_failure([&] { run_on_zeros(method); }), HasSubstr("the device was lost"));
  }
  api.QueueSubmit = submit;
  for (const Device device : {Device::cpu(), Device(narrow_device())}) {
    Method method = Program::load(path, {.device = device}).method();
    EXPECT_EQ(run_on_zeros(method).size(), method.outputs().size());
  }
}

TEST_F(Vulkan, RefusesToCopyMemoryThatIsNotItsOwn) {
  Backend& device = narrow_device();
  Bytes host(16);
  EXPECT_THROW(device.fill_zero(host.data(), host.size()), Error);
  EXPECT_THROW(device.fill_zero(device.allocate(16)->address, std::size_t{1} << 40), Error);
}

TEST_F(Vulkan, RefusesAnUnknownProfile) { EXPECT_THROW(vulkan::under_profile({}, "pear"), Error); }

TEST_F(Vulkan, ReadsAWeightLargerThanAStorageBuffer) {
  constexpr int64_t kRows =
      130 << 10;  // of 1 KiB: Vulkan promises a range of 128 MiB, and lavapipe has no more
  Sample sample;
  ir::Array table = ir::Array::zeros({DType::Float32, {kRows * 256}});
  const ir::Array last_row = sample.noise(DType::Float32, {256});
  std::copy_backward(last_row.bytes.begin(), last_row.bytes.end(), table.bytes.end());
  sample.expect(ir::gather(sample.weight(std::move(table)),
                           {sample.input_of(DType::Int64, {2}, {kRows * 256 - 1, 3})}));
  EXPECT_EQ(disagreement(sample, Device(narrow_device())), "");
}

TEST_F(Vulkan, TakesMoreOperandsThanBindingSlotsOrPushConstants) {
  Sample sample;
  ir::Value sum = sample.input(DType::Int32, {33});
  for (int i = 0; i < 40; ++i)
    sum = sum + sample.input(DType::Int32, {33}) * sample.weight(DType::Int32, {33});
  sample.expect(sum);
  const auto two_pushed = [](Features& features) { features.push_constant_bytes = 16; };
  EXPECT_EQ(disagreement(sample, Device(narrow_device())), "");
  EXPECT_EQ(disagreement(sample, Device(narrow_device(two_pushed))), "");
}

TEST_F(Vulkan, FoldsAGridThatIsTooWide) {
  Sample sample;
  const ir::Value x = sample.input(DType::Int32, {67, 257});
  sample.expect(x * 3);
  sample.expect(ir::argsort(x, 1, false));  // one workgroup to a row, and no guard of its own
  EXPECT_EQ(
      disagreement(sample, Device(narrow_device([](Features& features) { features.max_grid_width = 5; }))),
      "");
}

TEST_F(Vulkan, FollowsItsTensorsFromCallToCall) {
  Backend& device = vulkan::open(0);
  Sample sample;
  const ir::Value total = sample.state(DType::Int32, {1});
  const ir::Value x = sample.input(DType::Int32, {1});
  sample.expect(total + x);
  sample.update(total, total * x);
  const schedule::Plan plan = plan_for(sample.graph, device.capabilities());
  const std::unique_ptr<Executable> executable =
      device.compile(plan, no_constants, {})->instantiate({}, plan.memory);
  const auto arena = device.allocate(plan.memory.arena_bytes);

  constexpr std::size_t kSlot = kBindingAlignment / sizeof(int);
  std::vector<int> slots(8 * kSlot);
  std::iota(slots.begin(), slots.end(), 2);
  const auto storage = device.allocate(slots.size() * sizeof(int));
  device.upload(storage->address, slots.data(), storage->size);
  const auto at = [&](std::size_t slot) {
    return std::array<void*, 1>{static_cast<int*>(storage->address) + slot * kSlot};
  };
  // A new input and output only change the table; a new state needs a new recording.
  for (const auto& [input, output, state] : {std::array<std::size_t, 3>{0, 1, 2}, {3, 4, 2}, {3, 5, 6}}) {
    executable->run({at(input), at(output), at(state), {&arena->address, 1}});
    slots[output * kSlot] = slots[state * kSlot] + slots[input * kSlot];
    slots[state * kSlot] *= slots[input * kSlot];
  }
  std::vector<int> actual(slots.size());
  device.download(actual.data(), storage->address, storage->size);
  EXPECT_EQ(actual, slots);
  EXPECT_EQ(executable->profile({at(0), at(1), at(2), {&arena->address, 1}}).size(), plan.kernels.size());
}

}  // namespace
}  // namespace ingot::testing
