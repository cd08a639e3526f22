#include <gtest/gtest.h>

#include <cmath>

#include "devices/cpu/simd/simd.h"
#include "support/device_run.h"
#include "support/quantized_weights.h"
#include "support/scoped_variable.h"

namespace ingot::testing {
namespace {

std::string disagreement_when_rounding(const Sample& sample) {
  const schedule::Plan plan = plan_for(sample.graph, Device::cpu().backend().capabilities());
  DeviceRun run(plan, *compile_for(plan, Device::cpu(), nullptr, {.rounds_activations = true}), Device::cpu(),
                {});
  return disagreement(sample, run);
}

/// Each group of 32 is whole steps of its own scale, up to 127, so rounding changes nothing.
ir::Value on_the_grid(Sample& sample, DType dtype, int64_t rows, int64_t depth) {
  std::vector<Scalar> values;
  for (int64_t i = 0; i < rows * depth; ++i) {
    const int64_t steps = i % 32 == 5 ? sample.random.pick({-127, 127}) : sample.random.between(-127, 127);
    values.emplace_back(
        i / 32 % 7 == 3 ? 0.0 : std::ldexp(static_cast<double>(steps), -6 - static_cast<int>(i / 32 % 3)));
  }
  return sample.input_of(dtype, {rows, depth}, values);
}

TEST(IntegerProducts, AreExactForActivationsThatNeedNoRounding) {
  for (const auto& [dtype, disabled] : {std::pair(DType::Float32, ""),
                                        {DType::Float32, "dot_products"},
                                        {DType::Float16, "avx512"},
                                        {DType::BFloat16, ""}}) {
    const ScopedVariable variable("INGOT_DISABLE", disabled);
    for (const int64_t rows : {1, 3, 7, 37}) {
      Sample sample;
      const ir::Value x = on_the_grid(sample, dtype, rows, 192);
      for (const Quantization& format : {Quantization{4, 32, DType::UInt8},
                                         {4, 64, DType::UInt8, false, true},
                                         {4, 192, DType::UInt8},
                                         {4, 32, DType::UInt8, true, false, true}})
        sample.expect(ir::matmul_transposed(x, quantized_weight(sample, dtype, 150, 192, format)),
                      accumulated(dtype));
      EXPECT_EQ(disagreement_when_rounding(sample), "") << name_of(dtype) << ", " << rows << " rows";
    }
  }
}

TEST(IntegerProducts, OfOneStageShareTheThreads) {
  for (const int64_t rows : {1, 13, 40}) {
    Sample sample;
    const ir::Value x = on_the_grid(sample, DType::Float32, rows, 512);
    for (const int64_t columns : {270, 96, 200}) {
      const ir::Value weight = quantized_weight(sample, DType::Float32, columns, 512, {4, 32, DType::UInt8});
      sample.expect(ir::matmul_transposed(x, weight), accumulated(DType::Float32));
    }
    EXPECT_EQ(disagreement_when_rounding(sample), "") << rows << " rows";
  }
}

TEST(IntegerProducts, RoundOtherActivationsALittle) {
  for (const int64_t rows : {1, 9}) {
    for (const double allowed : {1e-2, 1e-4}) {
      Sample sample;
      const ir::Value x = sample.input(DType::Float32, {rows, 256});
      sample.expect(
          ir::matmul_transposed(x, quantized_weight(sample, DType::Float32, 64, 256, {4, 32, DType::UInt8})),
          {.of_largest = allowed});
      const bool rounds = cpu::select_simd().nibbles.multiply != nullptr;
      EXPECT_EQ(disagreement_when_rounding(sample).empty(), allowed > 1e-3 || !rounds) << rows << " rows";
      EXPECT_EQ(disagreement(sample, Device::cpu()), "");
    }
  }
}

TEST(IntegerProducts, KeepANaN) {
  std::vector<Scalar> values(std::size_t{6} * 64, 1.0);
  values[64 + 9] = NAN;
  Sample sample;
  const ir::Value x = sample.input_of(DType::Float32, {6, 64}, values);
  sample.expect(
      ir::matmul_transposed(x, quantized_weight(sample, DType::Float32, 64, 64, {4, 32, DType::UInt8})),
      accumulated(DType::Float32));
  EXPECT_EQ(disagreement_when_rounding(sample), "");
}

}  // namespace
}  // namespace ingot::testing
