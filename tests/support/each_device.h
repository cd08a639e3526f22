#pragma once

#include <gtest/gtest.h>

#include "core/backend.h"
#include "core/os.h"
#include "ingot/error.h"
#include "support/corpus.h"
#include "support/device_run.h"

namespace ingot::testing {

#ifdef NDEBUG
inline constexpr bool kIsOptimised = true;
#else
inline constexpr bool kIsOptimised = false;
#endif

inline bool runs_long_tests() { return os::environment("INGOT_LONG_TESTS") == "1"; }

/// For tests whose parameter is a kind of device. They are skipped where there is none.
class EachDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    std::string reason;
    if (!find_device(GetParam(), reason)) GTEST_SKIP() << reason;
  }

  static Device device() { return Device::open(GetParam()); }
  static Program load(const ProgramCase& test) {
    return Program::load(test.model(), {.device = device(), .data_files = test.data_files});
  }
  /// Whether to do less: under a sanitizer or on an emulated GPU, unless INGOT_LONG_TESTS is 1.
  static bool is_slow() {
    const Backend& backend = device().backend();
    const bool is_emulated = backend.capabilities().is_gpu && !backend.is_hardware_gpu();
    return (!kIsOptimised || is_emulated) && !runs_long_tests();
  }
};

#define INGOT_INSTANTIATE_ON(suite, ...)                            \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return test.param; })

/// The bytes of each tensor, to compare results exactly.
inline std::vector<std::string> bytes_of_each(const std::vector<Tensor>& tensors) {
  std::vector<std::string> all;
  for (const Tensor& tensor : tensors) {
    const Tensor host = tensor.to(Device::cpu());
    all.emplace_back(static_cast<const char*>(host.data()), host.byte_count());
  }
  return all;
}

}  // namespace ingot::testing
