// The narrower instruction sets, which a test machine would otherwise never run, and the vector mathematics.

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "devices/cpu/vm/functions.h"
#include "support/device_cases.h"
#include "support/device_run.h"

namespace ingot::testing {
namespace {

class InstructionSets : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { setenv("INGOT_DISABLE", GetParam(), 1); }
  void TearDown() override { unsetenv("INGOT_DISABLE"); }
};

double units_in_last_place(float actual, float expected) {
  if (std::isnan(expected)) return std::isnan(actual) ? 0 : INFINITY;
  if (actual == expected) return 0;
  if (std::isnan(actual) || std::isinf(expected)) return INFINITY;
  return std::fabs(double{actual} - expected) / std::ldexp(1.0, std::max(std::ilogb(expected), -126) - 23);
}

TEST_P(InstructionSets, MathematicsIsWithinFourUlp) {
  std::vector<float> x{INFINITY, -INFINITY, NAN, 88.7228F, 88.7229F, -87.4F, -103.9F};
  for (std::uint32_t bits = 0; bits < 0x7f800000U; bits += 30011) {
    x.insert(x.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  std::vector<float> y(x.size());
  for (const auto op :
       {ir::ElementOp::Exp, ir::ElementOp::Tanh, ir::ElementOp::Erf, ir::ElementOp::Sigmoid}) {
    cpu::element_function(cpu::select_simd(), op, DType::Float32)(
        {1, std::ssize(x), cpu::float_tile(y.data(), 0), {cpu::float_tile(x.data(), 0)}});
    for (std::size_t i = 0; i < x.size(); ++i) {
      const Scalar operand = x[i];
      const auto expected = static_cast<float>(ir::evaluate(op, DType::Float32, {&operand, 1}).to_double());
      // Like PyTorch's, the sigmoid is 0 where exp(-x) overflows.
      if (op == ir::ElementOp::Sigmoid && x[i] < -88.72F && y[i] == 0) continue;
      ASSERT_LE(units_in_last_place(y[i], expected), 4) << name_of(op) << " of " << x[i] << " is " << y[i];
    }
  }
}

TEST_P(InstructionSets, FusedActivationsKeepTheirSpecialValues) {
  std::vector<Scalar> values{NAN, INFINITY, -INFINITY, 1e30, -1e30, 89, -100, 0};
  while (values.size() < 210) values.emplace_back(0.07 * static_cast<double>(values.size()) - 7);
  Sample sample;
  const auto scaled = [&] {
    return sample.input_of(DType::Float32, {3, 70}, values) * 1.5 + sample.weight(DType::Float32, {70});
  };
  const auto apply = [](ir::ElementOp op, ir::Value x, double number) {
    return ir::apply(op, {x, ir::full_like(x, number)});
  };
  const Tolerance tolerance{.absolute = 1e-6, .relative = 1e-6};
  ir::Value x = scaled();
  sample.expect(x * ir::apply(ir::ElementOp::Sigmoid, {x}), tolerance);
  x = scaled();
  sample.expect(x * apply(ir::ElementOp::Min, apply(ir::ElementOp::Max, x + 3, 0), 6) / 6, tolerance);
  x = scaled();
  sample.expect(x * 0.5 * (ir::apply(ir::ElementOp::Erf, {x * std::sqrt(0.5)}) + 1), tolerance);
  EXPECT_EQ(disagreement(sample, Device::cpu()), "");
}

TEST_P(InstructionSets, CasesMatchTheInterpreter) {
  for (const DeviceCase& entry : device_cases()) {
    Sample sample;
    entry.build(sample);
    const std::string report = disagreement(sample, Device::cpu());
    ASSERT_TRUE(report.empty()) << entry.family << ", " << entry.name << ": " << report;
  }
}

constexpr std::array kSetNames{"Best", "NoAvx512", "Fallback"};

INSTANTIATE_TEST_SUITE_P(Cpu, InstructionSets, ::testing::Values("", "avx512", "avx512,avx2,neon"),
                         [](const auto& info) { return kSetNames[info.index]; });

}  // namespace
}  // namespace ingot::testing
