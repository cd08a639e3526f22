#include <cmath>
#include <numeric>

#include "ir/traits.h"
#include "ops/table.h"

// Python's arithmetic on sizes and on numbers read from tensors. Known numbers are Fulls and Extents, so it
// folds by itself.
namespace ingot::ops {
namespace {

DType python_dtype(const Operand& a, const Operand& b) {
  return is_float(a.value.dtype()) || is_float(b.value.dtype()) ? DType::Float64 : DType::Int64;
}

template <ElementOp op, bool swapped = false>
Value combine_numbers(Operand a, Operand b) {
  const DType dtype = python_dtype(a, b);
  return swapped ? binary(op, b.to(dtype), a.to(dtype)) : binary(op, a.to(dtype), b.to(dtype));
}

template <Value (*divide)(Value, Value)>
Value divide_numbers(Operand a, Operand b) {
  if (!uniform_value(b.value).value_or(1).to_bool() || uniform_size(b.value).value_or(1) == 0)
    fail("division by zero");
  return divide(a.to(python_dtype(a, b)), b.to(python_dtype(a, b)));
}

/// A float that is exactly `numerator / denominator`, or that rounded once.
struct Fraction {
  Size numerator;
  Size denominator;
  bool is_exact = true;
};

/// Sees through the float arithmetic by which Python scales a size, as in `int(n * 2.0)` and `ceil(n / 3)`.
std::optional<Fraction> as_fraction(Value x, int steps_left = 8) {
  // Such terms, and their products, are exact in float64.
  constexpr int64_t kLargest = int64_t{1} << 26;
  constexpr double kFinestStep = 1024;
  const auto if_small = [](Fraction fraction) {
    const bool is_small = fraction.numerator.lowest() > -kLargest &&
                          fraction.numerator.highest() < kLargest &&
                          fraction.denominator.highest() < kLargest;
    return is_small ? std::optional(fraction) : std::nullopt;
  };
  if (x.dtype() != DType::Float64 || steps_left == 0) return std::nullopt;
  if (const std::optional<Scalar> number = uniform_value(x)) {
    const double steps = number->to_double() * kFinestStep;
    if (!(std::fabs(steps) < 0x1p52) || steps != std::floor(steps)) return std::nullopt;
    const int64_t common = std::gcd(static_cast<int64_t>(steps), static_cast<int64_t>(kFinestStep));
    return if_small({static_cast<int64_t>(steps) / common, static_cast<int64_t>(kFinestStep) / common});
  }
  if (x.node().is<ir::op::Cast>()) {
    const std::optional<Size> size = uniform_size(x.operand(0));
    return size ? if_small({*size, 1}) : std::nullopt;
  }
  const bool divides = ir::is_element_op(x.node(), ElementOp::Div);
  if (!divides && !ir::is_element_op(x.node(), ElementOp::Mul)) return std::nullopt;
  const std::optional<Fraction> a = as_fraction(x.operand(0), steps_left - 1);
  const std::optional<Fraction> b = as_fraction(x.operand(1), steps_left - 1);
  if (!a || !b || !a->is_exact || !b->is_exact || (divides && b->numerator < 1)) return std::nullopt;
  return if_small(divides ? Fraction{a->numerator * b->denominator, a->denominator * b->numerator, false}
                          : Fraction{a->numerator * b->numerator, a->denominator * b->denominator});
}

Value size_number(Value x, Size size) { return full_of_size(*x.graph, {DType::Int64, {}}, size); }

template <ElementOp op>
Value round_number(Value x) {
  if (const auto fraction = op == ElementOp::Round ? std::nullopt : as_fraction(x)) {
    const auto [numerator, denominator, is_exact] = *fraction;
    if (op == ElementOp::Trunc) return size_number(x, numerator / denominator);
    return size_number(
        x, op == ElementOp::Ceil ? ceil_div(numerator, denominator) : floor_div(numerator, denominator));
  }
  return cast(is_float(x.dtype()) ? unary(op, x) : x, DType::Int64);
}

/// A condition that only a run can decide is not checked; an index that it should have guarded still is.
Values assert_number(Value condition, std::optional<std::string_view> message) {
  if (!uniform_value(condition).value_or(true).to_bool()) fail("{}", message.value_or("an assertion failed"));
  return {};
}

}  // namespace

void add_number_operators(Table& table) {
  table.add("sym_size", [](Value x, int64_t dim) { return size_number(x, x.size(wrap_dim(dim, x.rank()))); });
  table.add("sym_numel", [](Value x) { return size_number(x, x.element_count()); });
  table.add("_local_scalar_dense item", [](Value x) { return reshape(x, {}); });
  table.add("_assert_scalar _assert_async", assert_number);
  table.add("_assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size",
            [](UnusedRest /*for the exporter*/) { return Values{}; });

  table.add("executorch_prim::add", combine_numbers<ElementOp::Add>);
  table.add("executorch_prim::sub", combine_numbers<ElementOp::Sub>);
  table.add("executorch_prim::mul", combine_numbers<ElementOp::Mul>);
  table.add("executorch_prim::sym_min", combine_numbers<ElementOp::Min>);
  table.add("executorch_prim::sym_max", combine_numbers<ElementOp::Max>);
  table.add("executorch_prim::floordiv", divide_numbers<floor_divide>);
  table.add("executorch_prim::mod", divide_numbers<floor_modulo>);
  table.add("executorch_prim::truediv",
            [](Operand a, Operand b) { return a.to(DType::Float64) / b.to(DType::Float64); });
  table.add("executorch_prim::neg", [](Operand x) { return -x.to(python_dtype(x, x)); });

  table.add("executorch_prim::eq", combine_numbers<ElementOp::Eq>);
  table.add("executorch_prim::ne", combine_numbers<ElementOp::Ne>);
  table.add("executorch_prim::lt", combine_numbers<ElementOp::Lt>);
  table.add("executorch_prim::le", combine_numbers<ElementOp::Le>);
  table.add("executorch_prim::gt", combine_numbers<ElementOp::Lt, true>);
  table.add("executorch_prim::ge", combine_numbers<ElementOp::Le, true>);
  table.add("executorch_prim::sym_not", [](Value x) { return ~as_bool(x); });
  table.add("executorch_prim::sym_ite", [](Value condition, Operand a, Operand b) {
    const DType dtype = promote(a.value.dtype(), b.value.dtype());
    return where(as_bool(condition), a.to(dtype), b.to(dtype));
  });

  table.add("executorch_prim::sym_float", [](Operand x) { return x.to(DType::Float64); });
  table.add("executorch_prim::trunc executorch_prim::sym_int", round_number<ElementOp::Trunc>);
  table.add("executorch_prim::floor", round_number<ElementOp::Floor>);
  table.add("executorch_prim::ceil", round_number<ElementOp::Ceil>);
  table.add("executorch_prim::round", round_number<ElementOp::Round>);
}

}  // namespace ingot::ops
