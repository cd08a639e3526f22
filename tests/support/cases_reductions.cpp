#include <cmath>
#include <limits>

#include "support/case_list.h"

namespace ingot::testing {
namespace {

using ir::ReduceOp;
using ir::Value;

constexpr std::array kReduceOps{ReduceOp::Sum, ReduceOp::Product, ReduceOp::Min, ReduceOp::Max};

bool is_defined(ReduceOp op, DType dtype) { return dtype != DType::Bool || op >= ReduceOp::Min; }

Tolerance tolerance_of(ReduceOp op, DType dtype) {
  return op >= ReduceOp::Min ? Tolerance{} : accumulated(dtype);
}

/// Noise with a NaN, both infinities and both zeros in it.
Value with_special_values(Sample& s, DType dtype, const Shape& shape) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  ir::Array data = s.noise(dtype, shape);
  for (const double value : {std::nan(""), std::nan(""), kInfinity, -kInfinity, 0.0, -0.0}) {
    data.set(s.random.below(element_count(shape)), value);
  }
  return s.input(std::move(data));
}

Value pool(ReduceOp op, Value x, int first_dim, int64_t size, int64_t stride) {
  Shape padding(4);
  padding[first_dim] = padding[first_dim + 1] = size / 2;
  x = ir::pad(x, padding, padding, ir::identity_of(op, x.dtype()));
  return ir::reduce(op, ir::window(ir::window(x, first_dim, size, stride), first_dim + 1, size, stride),
                    {4, 5});
}

void add_plain_reductions(CaseList& list) {
  list.begin_family("reductions");
  list.add("extremes of negated integers", {kI32, DType::Int16}, [](Sample& s, DType dtype) {
    const Value x = ir::apply(ElementOp::Min, {s.input(dtype, {6, 132}), s.input(dtype, {6, 132})});
    s.expect(ir::reduce(ReduceOp::Min, -x, {0}));
    s.expect(ir::reduce(ReduceOp::Max, s.input(dtype, {6, 132}) * -1, {0}));
    s.expect(ir::reduce(ReduceOp::Max, ir::apply(ElementOp::Abs, {s.input(dtype, {5, 132})}), {0}));
  });
  list.add("every operation", {kComputableTypes.begin(), kComputableTypes.end()}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {11, 9}, 2);
    for (const ReduceOp op : kReduceOps) {
      if (!is_defined(op, dtype)) continue;
      for (const int dim : {0, 1}) s.expect(ir::reduce(op, x, {dim}), tolerance_of(op, dtype));
    }
  });
  const std::vector<std::pair<Shape, std::vector<int>>> layouts{
      {{300, 3}, {1}},     {{37, 64}, {1}},
      {{5, 1031}, {1}},    {{3, 5000}, {1}},
      {{70001}, {0}},      {{1031, 5}, {0}},
      {{2, 49, 130}, {1}}, {{7, 33, 9}, {0, 2}},
      {{40001, 2}, {0}},   {{6, 5, 4, 3}, {0, 1, 2, 3}}};
  for (const auto& layout : layouts) {
    const std::string name =
        to_string(layout.first) + " over " + to_string(Shape(layout.second.begin(), layout.second.end()));
    list.add(name, {kF32, kF16, kI32}, [layout](Sample& s, DType dtype) {
      const Value x = s.input(dtype, layout.first);
      // Magnitudes do not cancel, so a single sum has a meaningful relative error.
      s.expect(ir::reduce(ReduceOp::Sum, ir::apply(ir::ElementOp::Abs, {x}), layout.second),
               accumulated(dtype));
      s.expect(ir::reduce(ReduceOp::Max, x, layout.second));
    });
  }
  list.add("special values", {kF32, kF16, kF64}, [](Sample& s, DType dtype) {
    const Value x = with_special_values(s, dtype, {21, 150});
    for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::Min, ReduceOp::Max}) {
      for (const int dim : {0, 1}) s.expect(ir::reduce(op, x, {dim}), tolerance_of(op, dtype));
    }
  });
  list.add("of repeats", {kF32}, [](Sample& s, DType dtype) {
    s.expect(ir::reduce(ReduceOp::Sum, ir::expand(s.input(dtype, {9, 1}), {9, 77}), {1}), accumulated(dtype));
    s.expect(ir::reduce(ReduceOp::Sum, ir::full(s.graph, {dtype, {4, 50}}, 2), {1}));
  });
  list.add("pools", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Value channels_first = s.input(dtype, {2, 5, 17, 19});
    const Value many_planes = s.input(dtype, {1, 18, 9, 10});
    const Value channels_last = s.input(dtype, {2, 13, 11, 24});
    for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::Max}) {
      s.expect(pool(op, channels_first, 2, 3, 2), tolerance_of(op, dtype));
      s.expect(pool(op, many_planes, 2, 3, 1), tolerance_of(op, dtype));
      s.expect(pool(op, channels_last, 1, 3, 2), tolerance_of(op, dtype));
    }
  });
}

void add_norms(CaseList& list) {
  list.begin_family("norms");
  for (const Shape& shape : {Shape{35, 7}, Shape{9, 768}, Shape{1, 577}, Shape{3, 4500}}) {
    const std::string size = " " + to_string(shape);
    list.add("layer norm of a sum" + size, {kF32, kF16}, [shape](Sample& s, DType dtype) {
      const Value sum = s.input(dtype, shape) + s.input(dtype, shape);
      s.expect(layer_norm(sum, s.weight(dtype, {shape[1]}), s.weight(dtype, {shape[1]})), accumulated(dtype));
      s.expect(sum, rounded_once(dtype));
    });
    list.add("rms norm" + size, {kBF16}, [shape](Sample& s, DType dtype) {
      s.expect(rms_norm(s.input(dtype, shape), s.weight(dtype, {shape[1]})), accumulated(dtype));
    });
    list.add("softmax" + size, {kF32, kF16}, [shape](Sample& s, DType dtype) {
      s.expect(ir::softmax(s.input(dtype, shape, 8), 1), accumulated(dtype));
    });
  }
  list.add("softmax over a middle dim", {kF32, kF64}, [](Sample& s, DType dtype) {
    s.expect(ir::softmax(s.input(dtype, {2, 21, 70}, 100), 1), accumulated(dtype));
  });
  list.add("position of the maximum", {kF32}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {5, 3000});
    const Value is_peak = ir::apply(ir::ElementOp::Eq, {x, ir::reduce(ReduceOp::Max, x, {1})});
    const Value places = ir::iota(s.graph, x.shape(), 1);
    s.expect(ir::reduce(ReduceOp::Min, ir::select(is_peak, places, ir::full_like(places, 3000)), {1}));
  });
}

void add_scans_and_sorts(CaseList& list) {
  list.begin_family("scans");
  list.add("every operation", {kF32, kF16, kF64, kI64, DType::Int8, DType::Bool}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {7, 13}, 2);
    for (const ReduceOp op : kReduceOps) {
      if (is_defined(op, dtype))
        s.expect(ir::scan(op, x, op == ReduceOp::Min ? 0 : 1), tolerance_of(op, dtype));
    }
  });
  list.add("long", {kF32, kI32}, [](Sample& s, DType dtype) {
    s.expect(-ir::scan(ReduceOp::Sum, s.input(dtype, {3, 2500}) * 2, 1), accumulated(dtype));
    s.expect(ir::scan(ReduceOp::Sum, s.input(dtype, {2, 300, 5}), 1), accumulated(dtype));
  });

  list.begin_family("sorts");
  list.add("with ties", {DType::Bool, DType::UInt8, kI32, kI64, kBF16}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {9, 70});
    s.expect(ir::argsort(x, 1, true));
    s.expect(ir::argsort(x, 0, false));
  });
  list.add("special values", {kF32, kF16, kF64}, [](Sample& s, DType dtype) {
    const Value x = with_special_values(s, dtype, {2, 33});
    for (const bool descending : {false, true}) s.expect(ir::argsort(x, 1, descending));
  });
  list.add("top of a long row", {kF32}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {2, 4100});
    const Value order = ir::argsort(x, 1, true);
    s.expect(order);
    s.expect(ir::gather(x, {ir::iota(s.graph, {2, 1}, 0), ir::slice(order, 1, 0, 5)}));
  });
}

}  // namespace

void add_reduction_cases(CaseList& list) {
  add_plain_reductions(list);
  add_norms(list);
  add_scans_and_sorts(list);
}

}  // namespace ingot::testing
