#include <cmath>

#include "support/case_list.h"
#include "support/quantized_weights.h"

namespace ingot::testing {
namespace {

using ir::ElementOp;
using ir::Value;

/// Times a weight that keeps the result near 1.
Value project(Sample& s, Value x, int64_t columns) {
  const double scale = 2 / std::sqrt(static_cast<double>(x.size(-1)));
  return ir::matmul_transposed(x, s.weight(x.dtype(), {columns, x.size(-1)}, scale));
}

Value gelu(Value x) { return x * 0.5 * (ir::apply(ElementOp::Erf, {x * std::sqrt(0.5)}) + 1); }

void add_matmuls(CaseList& list) {
  list.begin_family("matmuls");
  const std::vector<Shape> sizes{{1, 1, 1},     {1, 67, 129},  {1, 130, 2304}, {2, 33, 64},
                                 {4, 96, 520},  {7, 5, 3},     {9, 1, 70},     {17, 40, 1},
                                 {16, 16, 16},  {33, 65, 31},  {128, 128, 64}, {130, 136, 72},
                                 {301, 35, 90}, {25, 290, 45}, {49, 72, 1096}};
  for (const Shape& size : sizes) {
    list.add("rows, columns and depth " + to_string(size), {kF32, kF16}, [size](Sample& s, DType dtype) {
      s.expect(project(s, s.input(dtype, {size[0], size[2]}), size[1]), accumulated(dtype));
    });
  }
  list.add("other types", {kBF16, kF64, kI32, kI64, DType::Int8}, [](Sample& s, DType dtype) {
    s.expect(project(s, s.input(dtype, {37, 72}), 40), accumulated(dtype));
    s.expect(project(s, s.input(dtype, {1, 72}), 40), accumulated(dtype));
  });
  list.add("float32 result", {kF16, kBF16}, [](Sample& s, DType dtype) {
    s.expect(ir::matmul_transposed(s.input(dtype, {35, 48}), s.input(dtype, {24, 48}), kF32),
             accumulated(kF32));
  });
  list.add("transposed operands", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Value right = ir::transpose(s.input(dtype, {275, 72}), 0, 1);
    s.expect(ir::matmul_transposed(ir::transpose(s.input(dtype, {275, 41}), 0, 1), right),
             accumulated(dtype));
    s.expect(ir::matmul_transposed(s.input(dtype, {1, 275}), right), accumulated(dtype));
  });
  list.add("batches", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {2, 3, 21, 40});
    s.expect(ir::matmul_transposed(x, s.input(dtype, {2, 3, 19, 40})), accumulated(dtype));
    s.expect(ir::matmul_transposed(x, s.weight(dtype, {3, 70, 40})), accumulated(dtype));
    s.expect(ir::matmul_transposed(s.input(dtype, {2, 1, 1, 40}), x), accumulated(dtype));
  });
  list.add("unaligned slices", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {40, 67});
    s.expect(ir::matmul_transposed(ir::slice(x, 1, 1, 64), ir::slice(x, 1, 3, 64)), accumulated(dtype));
  });
}

void add_fused_products(CaseList& list) {
  list.begin_family("fusions");
  for (const int64_t rows : {1, 3, 70}) {
    const std::string suffix = " of " + std::to_string(rows) + " rows";
    list.add("feed-forward block" + suffix, {kF32, kF16}, [rows](Sample& s, DType dtype) {
      const Value x = s.input(dtype, {rows, 72});
      const Value hidden = gelu(project(s, x, 136) + s.weight(dtype, {136}));
      s.expect(layer_norm(project(s, hidden, 72) + x, s.weight(dtype, {72}), s.weight(dtype, {72})),
               accumulated(dtype));
    });
    list.add("gated block" + suffix, {kF32, kBF16}, [rows](Sample& s, DType dtype) {
      const Value x = s.input(dtype, {rows, 64});
      const Value normed = rms_norm(x, s.weight(dtype, {64}));
      const Value gate = project(s, normed, 96);
      const Value hidden = gate * ir::apply(ElementOp::Sigmoid, {gate}) * project(s, normed, 96);
      s.expect(project(s, hidden, 64) + x, accumulated(dtype));
    });
    list.add("projections into heads" + suffix, {kF32, kF16}, [rows](Sample& s, DType dtype) {
      const Value x = s.input(dtype, {rows, 48});
      for (const int64_t heads : {3, 1, 2}) {
        const Value projected = project(s, x, heads * 32) + s.weight(dtype, {heads * 32});
        s.expect(ir::transpose(ir::reshape(projected, {rows, heads, 32}), 0, 1), accumulated(dtype));
      }
    });
    list.add("quantised weights" + suffix, {kF32, kF16}, [rows](Sample& s, DType dtype) {
      const Value x = s.input(dtype, {rows, 384});
      for (const Quantization& format : {Quantization{8, 384},
                                         {8, 64, DType::UInt8, true, false, true},
                                         {4, 32},
                                         {4, 64, DType::UInt8, false, true},
                                         {4, 8},
                                         {8, 24, DType::UInt8, true, false, true},
                                         {4, 128, DType::UInt8, false, true, true},
                                         {2, 32, DType::UInt8, false}}) {
        s.expect(ir::matmul_transposed(x, quantized_weight(s, dtype, 44, 384, format)), accumulated(dtype));
      }
    });
    list.add("integer weights that are scaled afterwards" + suffix, {kF32, kF16},
             [rows](Sample& s, DType dtype) {
               const Value turned = ir::cast(ir::transpose(s.weight(DType::Int8, {44, 96}), 0, 1), dtype);
               const Value product =
                   ir::matmul_transposed(s.input(dtype, {rows, 96}), ir::transpose(turned, 0, 1));
               s.expect(product * s.weight(dtype, {44}), accumulated(dtype));
             });
    list.add("quantised gated block" + suffix, {kF16, kBF16}, [rows](Sample& s, DType dtype) {
      const auto project = [&](Value x, int64_t columns) {
        return ir::matmul_transposed(x, quantized_weight(s, dtype, columns, x.size(-1), {4, 32}));
      };
      const Value normed = rms_norm(s.input(dtype, {rows, 64}), s.weight(dtype, {64}));
      const Value gate = project(normed, 2144);
      s.expect(project(gate * ir::apply(ElementOp::Sigmoid, {gate}) * project(normed, 2144), 40),
               accumulated(dtype));
    });
  }
  list.add("layers that differ only in their rows", {kF32, kF16}, [](Sample& s, DType dtype) {
    Value x = s.input(dtype, {32, 256});
    for (int layer = 0; layer < 4; ++layer) {
      x = project(s, rms_norm(x, s.weight(dtype, {256})), 256);
      if (layer == 1) x = ir::concat(std::array{x, -x, x * x, x + 1, x - 1, x * 2}, 0);
    }
    s.expect(x, accumulated(dtype));
  });
  list.add("transposed result", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Value product = project(s, s.input(dtype, {45, 32}), 70);
    s.expect(relu(ir::transpose(product, 0, 1) + s.input(dtype, {70, 45})), accumulated(dtype));
  });
  list.add("activations of half precision", {kF16, kBF16}, [](Sample& s, DType dtype) {
    const Value x = ir::cast(s.input(dtype, {4096}, 9), kF32);
    const Value sigmoid = ir::apply(ElementOp::Sigmoid, {x});
    for (const Value y : {gelu(x), x * sigmoid, sigmoid, x * (ir::apply(ElementOp::Tanh, {x}) + 1)}) {
      Tolerance tolerance = rounded_once(dtype);
      tolerance.absolute = 1e-6;  // float32's own, in 1 + erf(x)
      s.expect(ir::cast(y, dtype), tolerance);
    }
  });
  list.add("gathered matrices", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Sizes shape{5, 40, 72};
    const Value picked =
        ir::gather(s.weight(dtype, {3, 40, 72}, 0.2),
                   {s.indices({5, 1, 1}, 3), ir::iota(s.graph, shape, 1), ir::iota(s.graph, shape, 2)});
    s.expect(ir::matmul_transposed(s.input(dtype, {5, 16, 72}), picked), accumulated(dtype));
  });
  list.add("many tiles of few steps", {kF16}, [](Sample& s, DType dtype) {
    s.expect(project(s, s.input(dtype, {70, 8}), 2200) + s.input(dtype, {70, 2200}), accumulated(dtype));
  });
  list.add("gathered rows", {kF32}, [](Sample& s, DType dtype) {
    s.expect(project(s, look_up(s.weight(dtype, {20, 40}), s.indices({33}, 20)), 24), accumulated(dtype));
  });
}

struct ConvCase {
  const char* name;
  Shape input;
  Shape weight;
  ir::op::Conv geometry;
};

Value convolve_with_bias(Sample& s, Value x, const Shape& weight, const ir::op::Conv& geometry) {
  Shape bias(weight.size() - 1, 1);
  bias[0] = weight[0];
  const double scale =
      2 * std::sqrt(static_cast<double>(weight[0]) / static_cast<double>(element_count(weight)));
  return ir::conv(x, s.weight(x.dtype(), weight, scale), geometry) + s.weight(x.dtype(), bias);
}

void add_convolutions(CaseList& list) {
  list.begin_family("convolutions");
  const std::vector<ConvCase> cases{
      {"pointwise", {2, 24, 9, 9}, {40, 24, 1, 1}, {{1, 1}, {0, 0}, {1, 1}, 1}},
      {"strided pointwise", {1, 32, 13, 13}, {136, 32, 1, 1}, {{2, 2}, {0, 0}, {1, 1}, 1}},
      {"3 by 3", {1, 32, 12, 12}, {24, 32, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 1}},
      {"deep", {1, 136, 5, 5}, {72, 136, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 1}},
      {"odd and dilated", {2, 5, 14, 11}, {7, 5, 3, 2}, {{2, 1}, {3, 0}, {2, 3}, 1}},
      {"image", {1, 3, 29, 33}, {16, 3, 7, 7}, {{2, 2}, {3, 3}, {1, 1}, 1}},
      {"patches", {2, 3, 32, 24}, {40, 3, 8, 8}, {{8, 8}, {0, 0}, {1, 1}, 1}},
      {"one channel", {1, 1, 20, 20}, {6, 1, 5, 5}, {{1, 1}, {2, 2}, {1, 1}, 1}},
      {"one place", {1, 16, 3, 3}, {20, 16, 3, 3}, {{1, 1}, {0, 0}, {1, 1}, 1}},
      {"grouped", {2, 24, 8, 7}, {18, 8, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 3}},
      {"depthwise", {2, 40, 11, 13}, {40, 1, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 40}},
      {"wide depthwise", {1, 12, 6, 14}, {12, 1, 7, 7}, {{1, 1}, {3, 3}, {1, 1}, 12}},
      {"strided depthwise", {1, 88, 14, 15}, {88, 1, 5, 5}, {{2, 2}, {2, 2}, {1, 1}, 88}},
      {"dilated depthwise", {1, 17, 9, 30}, {17, 1, 3, 3}, {{1, 2}, {0, 5}, {1, 2}, 17}},
      {"narrow depthwise", {1, 16, 4, 3}, {16, 1, 5, 5}, {{1, 1}, {2, 2}, {1, 1}, 16}},
      {"depthwise with a multiplier", {1, 5, 9, 9}, {15, 1, 3, 3}, {{1, 2}, {2, 1}, {2, 1}, 5}},
      {"one dim", {2, 16, 75}, {33, 16, 5}, {{2}, {2}, {1}, 1}},
      {"one dim, depthwise", {1, 19, 50}, {19, 1, 4}, {{1}, {3}, {1}, 19}},
      {"three dims", {1, 8, 5, 6, 7}, {12, 8, 3, 3, 3}, {{1, 2, 1}, {1, 1, 1}, {1, 1, 1}, 1}}};
  for (const ConvCase& conv : cases) {
    list.add(conv.name, {kF32, kF16}, [conv](Sample& s, DType dtype) {
      s.expect(relu(convolve_with_bias(s, s.input(dtype, conv.input), conv.weight, conv.geometry)),
               accumulated(dtype));
    });
  }
  list.add("weights as an input", {kF32, kBF16, kF64, kI32}, [](Sample& s, DType dtype) {
    s.expect(
        ir::conv(s.input(dtype, {1, 8, 7, 7}), s.input(dtype, {9, 8, 3, 3}), {{1, 1}, {1, 1}, {1, 1}, 1}),
        accumulated(dtype));
  });
  list.add("inverted residual with a gate", {kF32, kF16}, [](Sample& s, DType dtype) {
    const ir::op::Conv pointwise{{1, 1}, {0, 0}, {1, 1}, 1};
    const Value x = s.input(dtype, {1, 16, 10, 10});
    Value y = relu(convolve_with_bias(s, x, {72, 16, 1, 1}, pointwise));
    y = relu(convolve_with_bias(s, y, {72, 1, 5, 5}, {{1, 1}, {2, 2}, {1, 1}, 72}));
    const Value mean = ir::reduce(ir::ReduceOp::Sum, y, {2, 3}) / 100;
    const Value squeezed = relu(convolve_with_bias(s, mean, {24, 72, 1, 1}, pointwise));
    y = y * ir::apply(ElementOp::Sigmoid, {convolve_with_bias(s, squeezed, {72, 24, 1, 1}, pointwise)});
    s.expect(convolve_with_bias(s, y, {16, 72, 1, 1}, pointwise) + x, accumulated(dtype));
  });
}

}  // namespace

void add_product_cases(CaseList& list) {
  add_matmuls(list);
  add_fused_products(list);
  add_convolutions(list);
}

}  // namespace ingot::testing
