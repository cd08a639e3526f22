#include <cmath>
#include <limits>

#include "support/case_list.h"

namespace ingot::testing {
namespace {

using ir::ElementOp;
using ir::Value;

std::vector<Scalar> edge_values(DType dtype) {
  if (dtype == DType::Bool) return {0, 1, 1};
  if (!is_float(dtype)) {
    const int64_t width = 8 * static_cast<int64_t>(size_of(dtype));
    const int64_t highest = highest_value(dtype).to_int();
    return {0,
            1,
            -1,
            2,
            -2,
            3,
            7,
            -7,
            100,
            -100,
            width - 1,
            width,
            64,
            257,
            70001,
            16777217,
            highest,
            highest - 1,
            lowest_value(dtype)};
  }
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return {0.0,   -0.0,  1.0,    -1.0,  0.5,    -0.5,    1.5,       2.5,        -2.5,
          2.0,   -3.0,  0.1,    -0.7,  0.99,   1e-3,    -1e-4,     3.75,       10.0,
          -20.0, 100.0, -110.0, 255.5, 1000.0, 60000.0, kInfinity, -kInfinity, std::nan("")};
}

bool is_exact(ElementOp op) {
  return op < ElementOp::Sqrt || op == ElementOp::CopySign || op > ElementOp::Div;
}

/// Each operation of the given arity on every edge value, or every pair of them.
void every_operation(Sample& s, DType dtype, int arity) {
  const std::vector<Scalar> values = edge_values(dtype);
  const auto count = static_cast<int64_t>(values.size());
  std::vector<Value> operands{s.input_of(dtype, {count}, values)};
  if (arity == 2) operands.push_back(s.input_of(dtype, {count, 1}, values));
  for (int code = 0; code < static_cast<int>(ElementOp::Select); ++code) {
    const auto op = static_cast<ElementOp>(code);
    if (ir::arity(op) != arity || !ir::accepts(op, dtype)) continue;
    s.expect(ir::apply(op, operands), is_exact(op) ? Tolerance{} : rounded_once(dtype));
  }
  if (arity == 2) s.expect(ir::select(s.input(DType::Bool, {count, count}), operands[0], operands[1]));
}

/// What is an identity for ordinary numbers, and so tempts a compiler, is none for infinities, NaN and zero.
void false_identities(Sample& s, DType dtype) {
  const std::vector<Scalar> values = edge_values(dtype);
  const auto count = static_cast<int64_t>(values.size());
  const Value x = s.input_of(dtype, {count}, values);
  const Value zero = ir::full_like(x, 0);
  const Value mask = s.input(DType::Bool, {count});
  const Value never = ir::apply(ElementOp::Lt, {x, ir::full_like(x, lowest_value(dtype))});
  for (const Value result : {x * zero,
                             zero * x,
                             zero / x,
                             x - x,
                             x + -x,
                             -x + x,
                             x / x,
                             x * ir::cast(mask, dtype),
                             x * ir::cast(never, dtype),
                             x * ir::select(mask, zero, ir::full_like(x, 2)),
                             x * ir::full_like(x, -0.0),
                             x * (ir::full_like(x, 1) / x),
                             ir::apply(ElementOp::Eq, {x, x}),
                             ir::apply(ElementOp::Le, {x, x}),
                             ir::apply(ElementOp::Not, {ir::apply(ElementOp::Lt, {x, zero})}),
                             ir::apply(ElementOp::Le, {zero, ir::apply(ElementOp::Abs, {x})}),
                             ir::apply(ElementOp::Le, {zero, x * x}),
                             ir::apply(ElementOp::Le, {-ir::apply(ElementOp::Abs, {x}), zero}),
                             ir::apply(ElementOp::Le, {ir::full_like(x, -1), ir::apply(ElementOp::Abs, {x})}),
                             ir::apply(ElementOp::Lt, {ir::full_like(x, -1), ir::apply(ElementOp::Abs, {x})}),
                             ir::apply(ElementOp::Le, {x, ir::full_like(x, highest_value(dtype))}),
                             ir::apply(ElementOp::Max, {x, zero}) * zero}) {
    s.expect(result, is_float(result.dtype()) ? rounded_once(dtype) : Tolerance{});
  }
  const Value column = ir::reshape(x, {count, 1});
  s.expect(ir::reduce(ir::ReduceOp::Sum, column * ir::full(s.graph, {dtype, {3}}, 0), {1}));
  s.expect(ir::matmul_transposed(column, ir::full(s.graph, {dtype, {5, 1}}, 0)));
}

void every_cast(Sample& s, DType dtype, bool to_float64) {
  std::vector<Scalar> values = edge_values(dtype);
  // Ties and limits of the two half precisions.
  if (is_float(dtype))
    values.insert(values.end(), {2049.0, 2051.0, 257.0, 259.0, 65519.0, 65520.0, 1e-6, 3e9, -1e20});
  const Value x = s.input_of(dtype, {static_cast<int64_t>(values.size())}, values);
  for (const DType target : kComputableTypes) {
    if (target != dtype && (target == kF64) == to_float64) s.expect(ir::cast(x, target));
  }
}

}  // namespace

void add_element_cases(CaseList& list) {
  const std::vector<DType> all(kComputableTypes.begin(), kComputableTypes.end());
  list.begin_family("unary");
  list.add("every operation", all, [](Sample& s, DType dtype) { every_operation(s, dtype, 1); });
  list.begin_family("binary");
  list.add("every operation", all, [](Sample& s, DType dtype) { every_operation(s, dtype, 2); });
  list.add("false identities", {kF16, kF32, kF64}, false_identities);

  for (const int64_t step : {int64_t{1}, int64_t{-7}, int64_t{123'456'789'012'345}}) {
    list.add("digits of multiples of " + std::to_string(step), {kI64}, [step](Sample& s, DType dtype) {
      std::vector<Scalar> numbers;
      for (int64_t i = 0; i < 125; ++i) numbers.emplace_back(i * step);
      const Value x = s.input_of(dtype, {125, 1}, numbers);
      const auto last_digit = [](Value v) { return ir::apply(ElementOp::Rem, {v, ir::full_like(v, 5)}); };
      s.expect(last_digit(x / 5));
      const Value column = ir::iota(s.graph, {125, 3}, 1);
      const auto is_column = [&](int i) {
        return ir::apply(ElementOp::Eq, {column, ir::full_like(column, i)});
      };
      s.expect(ir::select(is_column(2), last_digit(x),
                          ir::select(is_column(1), last_digit(x / 5), last_digit(x / 25))));
    });
  }

  list.begin_family("casts");
  list.add("from", all, [](Sample& s, DType dtype) { every_cast(s, dtype, false); });
  list.add("to float64 from", {DType::Bool, DType::Int8, kI64, kF16, kF32},
           [](Sample& s, DType dtype) { every_cast(s, dtype, true); });
  list.add("rounding within a chain", {kF16, kBF16},
           [](Sample& s, DType dtype) { s.expect(ir::cast(ir::cast(s.input(kF32, {300}), dtype), kF32)); });
  list.add("wrapping within a chain", {DType::UInt8, DType::Int8, DType::Int16}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {300});
    s.expect(ir::cast(x * 101 * 103 / 3, kI32));
  });
  list.add("widened, then compared with a constant", {kI32}, [](Sample& s, DType dtype) {
    const Value x = ir::cast(s.input_of(dtype, {5}, {-3, -1, 0, 1, 2}), kI64);
    s.expect(ir::apply(ElementOp::Lt, {x, ir::full_like(x, 1)}));
    s.expect(ir::apply(ElementOp::Le, {ir::full_like(x, 0), x}));
    s.expect(ir::apply(ElementOp::Abs, {x}));
  });

  list.begin_family("broadcasts");
  list.add("long chain", {kF32, kF16, kBF16}, [](Sample& s, DType dtype) {
    const Value x = s.input(dtype, {3, 67, 131});
    const Value gate = ir::apply(ElementOp::Sigmoid, {x * s.input(dtype, {131})});
    s.expect(gate * s.input(dtype, {67, 1}) + s.input(dtype, {3, 1, 1}), accumulated(dtype));
  });
  list.add("aligned rows", {kF32, kF16, DType::Int8, kI64}, [](Sample& s, DType dtype) {
    s.expect(s.input(dtype, {130, 64}) + s.input(dtype, {64}), rounded_once(dtype));
  });
  list.add("scalars and nothing", {kF32, kI64}, [](Sample& s, DType dtype) {
    const Value one = s.input(dtype, {});
    s.expect(-one);
    s.expect(one);
    s.expect(s.input(dtype, {0, 3}) + one);
    s.expect(ir::full(s.graph, {dtype, {5, 7}}, 3));
  });
  list.add("positions", {kI64, kF32}, [](Sample& s, DType dtype) {
    const Value row = ir::iota(s.graph, {37, 53}, 0);
    const Value column = ir::iota(s.graph, {37, 53}, 1);
    const Value x = s.input(dtype, {37, 53});
    s.expect(ir::select(ir::apply(ElementOp::Le, {column, row}), x, ir::cast(row * column / 3, dtype)));
  });
}

}  // namespace ingot::testing
