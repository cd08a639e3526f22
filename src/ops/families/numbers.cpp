#include "ops/table.h"

// Python's arithmetic on sizes and on numbers read from tensors. Known numbers are Fulls, so it folds by
// itself.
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
  if (!uniform_value(b.value).value_or(1).to_bool()) fail("division by zero");
  return divide(a.to(python_dtype(a, b)), b.to(python_dtype(a, b)));
}

template <ElementOp op>
Value round_number(Value x) {
  return cast(is_float(x.dtype()) ? unary(op, x) : x, DType::Int64);
}

Value size_number(Value x, int64_t size) { return full(*x.graph, {DType::Int64, {}}, size); }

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
