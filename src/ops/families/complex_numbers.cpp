#include <array>
#include <cmath>

#include "ops/table.h"

namespace ingot::ops {
namespace {

/// Without overflow in the squares.
Value modulus(const Complex& z) {
  const Value larger = maximum(abs(z.real), abs(z.imaginary));
  const Value ratio = minimum(abs(z.real), abs(z.imaginary)) / larger;
  const Value is_unbounded = is_infinite(z.real) | is_infinite(z.imaginary);
  return where(is_unbounded, kInfinity, where(equal(larger, 0), 0, larger * sqrt(ratio * ratio + 1)));
}

Value phase(const Complex& z) { return binary(ElementOp::Atan2, z.imaginary, z.real); }

Complex from_polar(Value radius, Value angle) {
  return {radius * unary(ElementOp::Cos, angle), radius * unary(ElementOp::Sin, angle)};
}

Complex complex_quotient(const Complex& a, const Complex& b) {
  if (b.is_real()) return a.each([&](Value part) { return part / b.real; });
  const Value scale = maximum(abs(b.real), abs(b.imaginary));
  const Complex unit = b.each([&](Value part) { return part / scale; });
  const Value divisor = b.real * unit.real + b.imaginary * unit.imaginary;
  return (a * unit.conjugate()).each([&](Value part) { return part / divisor; });
}

Complex one_like(const Complex& z) { return {full_like(z.real, 1), full_like(z.real, 0)}; }

/// By repeated squaring. Any other power loses several digits in float32.
Value complex_power(Context& context, Complex base, Complex exponent) {
  constexpr double kLargest = 64;
  const double count = uniform_value(exponent.real).value_or(kNaN).to_double();
  if (!exponent.is_real() || exponent.real.rank() != 0 || count != std::round(count) ||
      std::fabs(count) > kLargest)
    fail_unsupported("Ingot does not have it for complex numbers, except to small whole powers");
  base = base.to(context.result_dtype());
  Complex result = one_like(base);
  for (auto left = static_cast<int>(std::fabs(count)); left > 0; left /= 2, base = base * base) {
    if (left % 2 == 1) result = result * base;
  }
  return (count < 0 ? complex_quotient(one_like(base), result) : result).parts();
}

Value complex_root(const Complex& z) {
  const Value larger = sqrt((abs(z.real) + modulus(z)) / 2);
  const Value smaller = where(equal(larger, 0), 0, abs(z.imaginary) / (larger * 2));
  const Value is_left = z.real < 0;
  return Complex{where(is_left, smaller, larger),
                 binary(ElementOp::CopySign, where(is_left, larger, smaller), z.imaginary)}
      .parts();
}

Value complex_matrix_product(Context& context, const Complex& a, const Complex& b) {
  expect_rank("the first input", a.real, 1, kMaxRank);
  expect_rank("the second input", b.real, 1, kMaxRank);
  const auto times = [](Value left, Value right) {
    const Value result =
        matmul_transposed(left.rank() == 1 ? unsqueeze(left, 0) : left,
                          right.rank() == 1 ? unsqueeze(right, 0) : transpose(right, -1, -2));
    Dims added;
    if (left.rank() == 1) added.push_back(result.rank() - 2);
    if (right.rank() == 1) added.push_back(result.rank() - 1);
    return squeeze(result, added);
  };
  return product(a.to(context.result_dtype()), b.to(context.result_dtype()), times).parts();
}

Value are_equal_numbers(Complex a, Complex b) {
  // A real number in the program is a double, and takes the tensor's precision.
  const DType dtype =
      promote(promote(std::array{Operand{a.real}, Operand{b.real, b.real.rank() == 0}}), DType::Float32);
  a = a.to(dtype);
  b = b.to(dtype);
  return equal(a.real, b.real) & equal(a.imaginary, b.imaginary);
}

void add_linear_operators(Table& table) {
  table.add_for_each_part(
      "view view_copy reshape _unsafe_view executorch_prim::et_view flatten unflatten squeeze squeeze_copy "
      "unsqueeze unsqueeze_copy permute permute_copy transpose transpose_copy t t_copy expand expand_copy "
      "repeat "
      "flip roll unfold unfold_copy unfold_backward as_strided_copy diagonal diagonal_copy tril triu "
      "slice slice_copy select select_copy narrow narrow_copy split split_copy split_with_sizes "
      "split_with_sizes_copy unbind unbind_copy cat stack index _unsafe_index index_select gather embedding "
      "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d neg sum mean cumsum "
      "clone alias alias_copy detach detach_copy lift_fresh_copy _to_copy scalar_tensor "
      "dim_order_ops::_to_dim_order_copy dim_order_ops::_clone_dim_order "
      "zeros empty empty_strided dim_order_ops::_empty_dim_order zeros_like empty_like new_zeros sym_size "
      "sym_numel",
      {0});
  table.add_for_each_part("add sub rsub copy slice_scatter select_scatter diagonal_scatter full_like fill",
                          {0, 1});
  table.add_for_each_part("constant_pad_nd masked_fill index_put", {0, 2});
  table.add_for_each_part("index_add index_copy scatter_add", {0, 3});
  table.add_for_each_part("where", {1, 2});
  table.add_for_each_part("full", {1});
}

}  // namespace

void add_complex_operators(Table& table) {
  add_linear_operators(table);
  table.add("view.dtype view_copy.dtype view_copy.dtype_out", [](UnusedRest /*arguments*/) -> Value {
    fail_unsupported(
        "Ingot cannot reinterpret complex numbers; use torch.view_as_real or torch.view_as_complex");
  });
  table.add("view_as_real view_as_real_copy", [](Complex z) { return z.parts(); });
  table.add("view_as_complex view_as_complex_copy",
            [](Value parts) { return Complex::from_parts(parts).parts(); });
  table.add("complex", [](Value real, Value imaginary) { return Complex{real, imaginary}.parts(); });
  table.add("polar", [](Value radius, Value angle) { return from_polar(radius, angle).parts(); });
  table.add("_conj _conj_copy _conj_physical conj_physical", [](Complex z) { return z.conjugate().parts(); });
  table.add("abs", [](Complex z) { return modulus(z); });
  table.add("angle", [](Complex z) { return phase(z); });
  table.add("sgn", [](Complex z) {
    const Value radius = modulus(z);
    return z.each([&](Value part) { return where(equal(radius, 0), 0, part / radius); }).parts();
  });
  table.add("mul", [](Context& context, Complex a, Complex b) {
    return (a.to(context.result_dtype()) * b.to(context.result_dtype())).parts();
  });
  table.add("div", [](Context& context, Complex a, Complex b) {
    return complex_quotient(a.to(context.result_dtype()), b.to(context.result_dtype())).parts();
  });
  table.add("reciprocal", [](Complex z) { return complex_quotient(one_like(z), z).parts(); });
  table.add("exp", [](Complex z) { return from_polar(exp(z.real), z.imaginary).parts(); });
  table.add("log", [](Complex z) { return Complex{log(modulus(z)), phase(z)}.parts(); });
  table.add("sqrt", complex_root);
  table.add("pow", complex_power);
  table.add("matmul mm bmm mv dot", complex_matrix_product);
  table.add("eq", are_equal_numbers);
  table.add("ne", [](Complex a, Complex b) { return ~are_equal_numbers(a, b); });
}

}  // namespace ingot::ops
