// Drivers that lie, refuse or have tight limits.
#include <gmock/gmock.h>

#ifdef __GLIBC__
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "devices/vulkan/adapter.h"
#include "devices/vulkan/backend.h"
#include "gpu/gpu_backend.h"
#include "ingot/error.h"
#include "support/case_list.h"
#include "support/device_run.h"
#include "support/scoped_variable.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using vulkan::Features;

class VulkanDriver : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string reason;
    if (!find_device("vulkan", reason)) GTEST_SKIP() << reason;
    real = vulkan::api();
    set_notice_handler([this](std::string_view text) { notices.emplace_back(text); });
  }
  void TearDown() override {
    if (real.instance != VK_NULL_HANDLE) patched() = real;
    set_notice_handler({});
  }
  static vulkan::Api& patched() { return const_cast<vulkan::Api&>(vulkan::api()); }
  static Device own_device(const std::function<void(Features&)>& restrict = [](Features&) {}) {
    return Device(vulkan::open_restricted(0, restrict));
  }

  static inline vulkan::Api real;
  std::vector<std::string> notices;
};

TEST_F(VulkanDriver, LosesItsSubgroupsIfItMisstatesTheirSize) {
  const vulkan::Adapter& adapter = vulkan::adapters()[0];
  if (Device::open("vulkan").backend().capabilities().subgroup_size == 0 ||
      adapter.must_request_subgroup_size)
    GTEST_SKIP() << "its subgroups are off, or have the size that is asked for";
  // The kernels then number threads as if subgroups were half as large as they are.
  const Device device = own_device([](Features& features) { features.capabilities.subgroup_size /= 2; });
  EXPECT_EQ(device.backend().capabilities().subgroup_size, 0);
  EXPECT_THAT(notices, Contains(HasSubstr("runs without subgroups")));
  Sample sample;
  sample.expect(ir::softmax(sample.input(kF32, {7, 300}), 1), accumulated(kF32));
  EXPECT_EQ(disagreement(sample, device), "");
}

TEST_F(VulkanDriver, IsProbedOnlyOnce) {
  const ScratchFolder cache;
  const ScopedVariable folder("INGOT_CACHE_DIR", cache.path());
  static int submissions = 0;
  patched().QueueSubmit = [](VkQueue queue, uint32_t count, const VkSubmitInfo* info, VkFence fence) {
    ++submissions;
    return real.QueueSubmit(queue, count, info, fence);
  };
  own_device();
  EXPECT_GT(std::exchange(submissions, 0), 0);
  own_device();
  EXPECT_EQ(submissions, 0);
}

TEST_F(VulkanDriver, IsRefusedIfItsKernelsDoNothing) {
  const ScratchFolder cache;
  const ScopedVariable folder("INGOT_CACHE_DIR", cache.path());
  patched().CmdDispatch = [](VkCommandBuffer, uint32_t, uint32_t, uint32_t) {};
  EXPECT_THAT([] { own_device(); }, ::testing::ThrowsMessage<Error>(HasSubstr("cannot be used: in a test")));
}

TEST_F(VulkanDriver, MayRefuseAVariant) {
  const Device device = own_device();
  static std::atomic<int> pipelines = 0;
  patched().CreateComputePipelines = [](VkDevice handle, VkPipelineCache cache, uint32_t count,
                                        const VkComputePipelineCreateInfo* info,
                                        const VkAllocationCallbacks* allocator, VkPipeline* made) {
    return pipelines++ == 0 ? VK_ERROR_UNKNOWN
                            : real.CreateComputePipelines(handle, cache, count, info, allocator, made);
  };
  Sample sample;
  sample.expect(ir::matmul_transposed(sample.input(kF32, {40, 24}), sample.input(kF32, {24, 24})),
                accumulated(kF32));
  EXPECT_EQ(disagreement(sample, device), "");
  EXPECT_THAT(notices, Contains(HasSubstr("takes its place")));
}

TEST_F(VulkanDriver, GivesTheRightSumOfALongLoopOrIsRefused) {
  const Device device = Device::open("vulkan");
  const bool cuts = dynamic_cast<const gpu::GpuBackend&>(device.backend()).target().cuts_loops_short;
  const ScopedVariable unsplit("INGOT_DISABLE", "splitting");
  for (const int64_t terms : {30'000, 600'000}) {  // a trip takes several
    Sample sample;
    const ir::Value zero = ir::full(sample.graph, {kI32, {1}}, 0);
    sample.expect(
        ir::scatter(zero, sample.input(kI32, {terms}), {sample.indices({terms}, 1)}, ir::ReduceOp::Sum));
    const std::string report = disagreement(sample, device);
    if (cuts && terms > 65535) {
      EXPECT_THAT(report, HasSubstr("loops longer than this device's driver allows"));
    } else {
      EXPECT_EQ(report, "");
    }
  }
}

TEST_F(VulkanDriver, HoldsActivationsThatExceedOneAllocation) {
  constexpr std::size_t kLimit = 5 << 20;
  const Device device =
      own_device([](Features& features) { features.capabilities.max_allocation_bytes = kLimit; });
  Sample sample;
  const ir::Value x = sample.input(kI32, {900, 900});
  ir::Value sum = x;
  // Each is alive until the end, and takes more than half a block.
  for (int i = 0; i < 2; ++i)
    sum = sum +
          ir::transpose(ir::scan(ir::ReduceOp::Sum, x + i, 1), 0, 1) * ir::scan(ir::ReduceOp::Sum, x - i, 1);
  sample.expect(sum);
  const std::vector<std::size_t> blocks =
      plan_for(sample.graph, device.backend().capabilities()).memory.blocks;
  EXPECT_GT(blocks.size(), 2);
  EXPECT_THAT(blocks, ::testing::Each(::testing::Le(kLimit)));
  EXPECT_EQ(disagreement(sample, device), "");
}

TEST_F(VulkanDriver, MayLimitBuffersMoreThanAllocations) {
  if (vulkan::adapters()[0].properties.apiVersion < VK_API_VERSION_1_3) GTEST_SKIP() << "it need not tell";
  constexpr std::size_t kLimit = 1 << 20;
  patched().GetPhysicalDeviceProperties2 = [](VkPhysicalDevice handle,
                                              VkPhysicalDeviceProperties2* properties) {
    real.GetPhysicalDeviceProperties2(handle, properties);
    for (auto* link = static_cast<VkBaseOutStructure*>(properties->pNext); link != nullptr;
         link = link->pNext) {
      if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES)
        reinterpret_cast<VkPhysicalDeviceMaintenance4Properties*>(link)->maxBufferSize = kLimit;
    }
  };
  EXPECT_EQ(vulkan::read_adapter(vulkan::adapters()[0].handle).features.capabilities.max_allocation_bytes,
            kLimit - vulkan::kHeapGranule);
}

#ifdef __GLIBC__
TEST_F(VulkanDriver, OfNvidiaRunsNoExitHandlerInAForkedChild) {
  constexpr int kOwnStatus = 7;
  static const pid_t kParent = ::getpid();
  patched().CreateDevice = [](VkPhysicalDevice /*handle*/, const VkDeviceCreateInfo* /*info*/,
                              const VkAllocationCallbacks* /*allocator*/, VkDevice* /*made*/) {
    const auto crash_in_child = [] {
      if (::getpid() != kParent) std::abort();
    };
    return std::atexit(crash_in_child) == 0 ? VK_SUCCESS : VK_ERROR_UNKNOWN;
  };
  vulkan::Adapter adapter = vulkan::adapters()[0];
  adapter.properties.vendorID = 0x10de;
  vulkan::create_device(adapter, adapter.features);
  ASSERT_EQ(std::fflush(nullptr), 0);
  const pid_t child = ::fork();
  if (child == 0) std::exit(kOwnStatus);  // NOLINT(concurrency-mt-unsafe)
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), kOwnStatus);
}
#endif

/// MoltenVK turns each operation with this decoration into a call of an unoptimised function.
TEST_F(VulkanDriver, GetsNoPreciseOperationForExponentialsOrFloat16) {
  constexpr std::uint32_t kDecorate = 3 << 16 | 71;
  constexpr std::uint32_t kNoContraction = 42;
  static std::atomic<int> decorations = 0;
  const Device device =
      own_device([](Features& features) { features = vulkan::under_profile(features, "apple"); });
  patched().CreateShaderModule = [](VkDevice handle, const VkShaderModuleCreateInfo* info,
                                    const VkAllocationCallbacks* allocator, VkShaderModule* made) {
    for (std::size_t i = 5; i < info->codeSize / 4; i += info->pCode[i] >> 16)
      decorations += info->pCode[i] == kDecorate && info->pCode[i + 2] == kNoContraction ? 1 : 0;
    return real.CreateShaderModule(handle, info, allocator, made);
  };
  const auto decorations_for = [&](ir::ElementOp op) {
    Sample sample;
    sample.expect(ir::apply(op, {sample.input(kF16, {100})}), rounded_once(kF16));
    EXPECT_EQ(disagreement(sample, device), "");
    return decorations.exchange(0);
  };
  EXPECT_EQ(decorations_for(ir::ElementOp::Exp), 0);
  EXPECT_EQ(decorations_for(ir::ElementOp::Sigmoid), 0);
  EXPECT_GT(decorations_for(ir::ElementOp::Asin), 0);  // so the count does see them
}

}  // namespace
}  // namespace ingot::testing
