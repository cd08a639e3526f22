#include <gtest/gtest.h>

#include "stress/allocations.h"
#include "support/corpus.h"

namespace ingot::testing {
namespace {

void expect_no_allocation_when_warm(Device device) {
  for (const char* name :
       {"mps/llama_kv_cache_fp16", "mps/v1.4.1_cnn", "plain/dynamic_shapes", "current/shape_from_data"}) {
    const ProgramCase test = frozen_case(name);
    const long at_start = allocation_count();
    Method method = Program::load(test.model(), {.device = device}).method();
    const std::vector<Tensor> inputs = test.inputs();
    std::vector<Tensor> outputs;
    method.run(inputs, outputs);

    const long when_warm = allocation_count();
    const std::size_t device_bytes = device.memory_use().allocated_bytes;
    method.run(inputs, outputs);
    EXPECT_EQ(allocation_count() - when_warm, 0) << name;
    EXPECT_EQ(device.memory_use().allocated_bytes, device_bytes) << name;
    EXPECT_GT(when_warm, at_start);
  }
}

TEST(WarmCall, AllocatesNothingOnTheCpu) { expect_no_allocation_when_warm(Device::cpu()); }

TEST(WarmCall, AllocatesNothingOnCuda) {
  for (const DeviceInfo& info : Device::list()) {
    if (info.available && info.name.starts_with("cuda"))
      return expect_no_allocation_when_warm(Device::open(info.name));
  }
  GTEST_SKIP() << "no cuda device";
}

}  // namespace
}  // namespace ingot::testing
