// What needs a real GPU, with parts of its driver replaced.
#include <gmock/gmock.h>

#include "devices/cuda/driver.h"
#include "gpu/gpu_backend.h"
#include "gpu/launch_groups.h"
#include "support/device_run.h"
#include "support/scoped_variable.h"

namespace ingot::testing {
namespace {

TEST(CudaDriver, IsAskedWhetherAClusterFits) {
  std::string reason;
  const std::optional<Device> device = find_device("cuda", reason);
  if (!device) GTEST_SKIP() << reason;
  const gpu::Target& target = dynamic_cast<const gpu::GpuBackend&>(device->backend()).target();
  if (target.largest_cluster == 1) GTEST_SKIP() << "it has no clusters";
  Sample sample;
  sample.expect(ir::matmul_transposed(sample.input(DType::Float16, {16, 16384}),
                                      sample.input(DType::Float16, {32, 16384})),
                accumulated(DType::Float16));
  const schedule::Plan plan = plan_for(sample.graph, target.capabilities);
  ASSERT_GT(gpu::group_launches({plan, target}, false).groups[0].variants[0].geometry.cluster, 1);

  std::string notices;
  set_notice_handler([&](std::string_view text) { notices += text; });
  const ScopedVariable untuned("INGOT_TUNING_SECONDS", "0");
  auto& count_clusters = const_cast<cuda::Driver&>(cuda::driver()).count_resident_clusters;
  const auto real = std::exchange(
      count_clusters, [](int* count, cuda::Function, const cuda::LaunchConfig*) { return *count = 0; });
  EXPECT_EQ(disagreement(sample, *device), "");
  count_clusters = real;
  set_notice_handler({});
  EXPECT_THAT(notices, ::testing::HasSubstr("no room for a cluster"));
}

}  // namespace
}  // namespace ingot::testing
