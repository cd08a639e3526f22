// Programs that quantise their own activations, on each instruction set.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "devices/cpu/simd/simd.h"
#include "support/case_list.h"
#include "support/device_run.h"
#include "support/quantized_weights.h"
#include "support/scoped_variable.h"

namespace ingot::testing {
namespace {

using ir::ElementOp;
using ir::Value;

Value any_bytes(Sample& s, DType dtype, const Shape& shape) { return s.input(random_bytes(s, dtype, shape)); }

Value rounded_to(DType dtype, Value x, Value zero) {
  const Value steps = ir::apply(ElementOp::Round, {x}) + zero;
  const Value raised = ir::apply(ElementOp::Max, {steps, ir::full_like(steps, lowest_value(dtype))});
  return ir::cast(ir::apply(ElementOp::Min, {raised, ir::full_like(steps, highest_value(dtype))}), dtype);
}

class ByteProducts : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (cpu::select_simd().bytes.multiply == nullptr) GTEST_SKIP() << "floats are as quick on this processor";
  }

  /// Also checks how many of the products read bytes.
  static void expect_right(const Sample& sample, int products_of_bytes) {
    const schedule::Plan plan = plan_for(sample.graph, {.has_byte_products = true});
    const auto reads_bytes = [](const schedule::Kernel& kernel) {
      return kernel.quantization.left_bytes.has_value();
    };
    EXPECT_EQ(std::count_if(plan.kernels.begin(), plan.kernels.end(), reads_bytes), products_of_bytes);
    DeviceRun run(plan, Device::cpu());
    EXPECT_EQ(disagreement(sample, run), "");
  }

 private:
  ScopedVariable disabled_{"INGOT_DISABLE", GetParam()};
};

TEST_P(ByteProducts, AreExactAtTheEndsOfTheirRanges) {
  for (const DType dtype : {DType::Int8, DType::UInt8}) {
    Sample s;
    ir::Array weights = s.noise(DType::Int8, {70, 200});
    for (int64_t i = 0; i < int64_t{70} * 200; ++i) weights.set(i, i / 200 % 2 == 0 ? -128 : 127);
    const Value right = ir::cast(s.weight(std::move(weights)), kF32);
    for (const Scalar end : {lowest_value(dtype), highest_value(dtype)}) {
      const Value left = s.input_of(dtype, {7, 200}, std::vector(1400, end));
      s.expect(ir::matmul_transposed(ir::cast(left, kF32), right));
    }
    expect_right(s, 2);
  }
}

TEST_P(ByteProducts, TakeScalesAndZeroPointsForEachRow) {
  for (const int64_t rows : {1, 3, 13, 230}) {
    for (const DType dtype : {DType::Int8, DType::UInt8}) {
      Sample s;
      const Value zeros = ir::cast(any_bytes(s, dtype, {rows, 1}), kF32);
      const Value x =
          (ir::cast(any_bytes(s, dtype, {rows, 192}), kF32) - zeros) * s.input(kF32, {rows, 1}, 0.01);
      for (const Quantization& format :
           {Quantization{8, 192}, {4, 32, DType::UInt8}, {4, 192, DType::UInt8, false, true}})
        s.expect(ir::matmul_transposed(x, quantized_weight(s, kF32, 275, 192, format)), accumulated(kF32));
      expect_right(s, 3);
    }
  }
}

TEST_P(ByteProducts, TakeAnyDepthAndLayout) {
  for (const int64_t depth : {5, 31, 66}) {
    Sample s;
    const Value right = quantized_weight(s, kF32, 9, depth, {8, depth});
    const Value x = ir::cast(any_bytes(s, DType::Int8, {depth, depth}), kF32) * 0.01;
    for (const Value left : {x, ir::transpose(x, 0, 1), ir::slice(x, 0, 1, 1)})
      s.expect(ir::matmul_transposed(left, right), accumulated(kF32));
    const Value batches = ir::cast(any_bytes(s, DType::Int8, {3, 6, depth}), kF16);
    s.expect(ir::matmul_transposed(batches, ir::cast(s.weight(DType::Int8, {3, 20, depth}), kF16), kF32));
    expect_right(s, 4);
  }
}

TEST_P(ByteProducts, PadAnImageWithItsZeroPoint) {
  struct Layer {
    int64_t channels;
    int64_t taps;
    ir::op::Conv geometry;
  };
  for (const Layer& layer : {Layer{3, 7, {{2, 2}, {3, 3}, {1, 1}, 1}},
                             {1, 3, {{1, 1}, {1, 1}, {1, 1}, 1}},
                             {24, 3, {{1, 2}, {2, 1}, {2, 1}, 1}},
                             {72, 3, {{1, 1}, {1, 1}, {1, 1}, 1}},
                             {40, 1, {{2, 2}, {0, 0}, {1, 1}, 1}}}) {
    for (const auto& [dtype, zero] : {std::pair(DType::Int8, -128), {DType::Int8, 0}, {DType::UInt8, 77}}) {
      Sample s;
      const Value x = (ir::cast(any_bytes(s, dtype, {2, layer.channels, 11, 14}), kF32) - zero) * 0.01;
      const int64_t depth = layer.channels * layer.taps * layer.taps;
      const Value weight = ir::reshape(quantized_weight(s, kF32, 20, depth, {8, depth}),
                                       {20, layer.channels, layer.taps, layer.taps});
      s.expect(ir::conv(x, weight, layer.geometry), accumulated(kF32));
      expect_right(s, 1);
    }
  }
}

TEST_P(ByteProducts, LeaveToFloatsWhatIntegersCannotDo) {
  Sample s;
  const Value steps = ir::cast(any_bytes(s, DType::Int8, {9, 64}), kF32);
  const auto multiply = [&](Value x, const Quantization& format) {
    s.expect(ir::matmul_transposed(x, quantized_weight(s, kF32, 24, 64, format)), accumulated(kF32));
  };
  multiply(steps * s.input(kF32, {64}, 0.01), {8, 64});
  multiply(steps * 0.01, {8, 32});
  multiply(steps * 0.01, {.bits = 8, .group_size = 64, .has_zeros = true});
  const Value image = ir::reshape((steps - 0.5) * 0.01, {1, 9, 8, 8});
  const Value weight = ir::reshape(quantized_weight(s, kF32, 8, 81, {8, 81}), {8, 9, 3, 3});
  s.expect(ir::conv(image, weight, {{1, 1}, {1, 1}, {1, 1}, 1}), accumulated(kF32));
  expect_right(s, 0);
}

TEST_P(ByteProducts, QuantizeAsTheInterpreterDoes) {
  std::vector<Scalar> values{NAN, INFINITY, -INFINITY, 1e30, -3e9, -0.0};
  while (values.size() < 1236) values.emplace_back(0.25 * (static_cast<double>(values.size()) - 620));
  for (const DType dtype : {DType::Int8, DType::UInt8}) {
    Sample s;
    const Value x = s.input_of(kF32, {12, 103}, values);
    for (const int zero : {-128, 0, 3, 300}) {
      const Value point = ir::full_like(x, zero);
      s.expect(rounded_to(dtype, x * 2, point));
      s.expect(rounded_to(dtype, relu(x + s.weight(kF32, {103})) * 0.7, point));
      s.expect(rounded_to(dtype, relu(x + s.input(kF32, {12, 1})) * -2, point));
    }
    for (const Shape& shape : {Shape{12, 1}, Shape{103}}) {
      const Value zeros = ir::cast(any_bytes(s, dtype, shape), kF32);
      const Value scales = s.input(kF32, shape);
      s.expect((ir::cast(rounded_to(dtype, x * scales, zeros), kF32) - zeros) * scales);
    }
    expect_right(s, 0);
  }
}

constexpr std::array kByteSetNames{"Best", "NoDotProducts", "NoAvx512", "Neither"};

INSTANTIATE_TEST_SUITE_P(Cpu, ByteProducts,
                         ::testing::Values("", "dot_products", "avx512", "avx512,dot_products"),
                         [](const auto& info) { return kByteSetNames[info.index]; });

}  // namespace
}  // namespace ingot::testing
