#include <cmath>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

Value filled(Context& context, const Sizes& shape, Operand value, UnusedRest /*options*/) {
  return expand(value.to(context.result_dtype()), shape);
}

template <int value>
Value filled_with(Context& context, const Sizes& shape, UnusedRest /*options*/) {
  return full(context.graph(), {context.result_dtype(), shape}, value);
}

template <int value>
Value filled_like(Context& context, Value like, UnusedRest /*options*/) {
  return filled_with<value>(context, like.shape(), {});
}

template <int value>
Value new_filled(Context& context, Unused /*like*/, const Sizes& shape, UnusedRest /*options*/) {
  return filled_with<value>(context, shape, {});
}

bool is_known_number(Value x) { return uniform_value(x) || uniform_size(x); }

Size range_length(Context& context, Value start, Value end, Scalar step) {
  if (step.to_double() == 0) fail("the step must not be 0");
  const bool is_known = is_known_number(start) && is_known_number(end);
  const bool has_floats = is_float(start.dtype()) || is_float(end.dtype()) || step.is_float();
  // Whether fractions count towards the length of an int64 range depends on the PyTorch that exported it.
  const bool is_ambiguous = has_floats && context.result_dtype() == DType::Int64;
  if (const auto fixed = context.fixed_shape(); fixed && (!is_known || is_ambiguous))
    return element_count(*fixed);

  const auto refuse = [&] { fail("steps of {} do not lead from the start to the end", to_string(step)); };
  if (has_floats) {
    const double length =
        (context.known(end).to_double() - context.known(start).to_double()) / step.to_double();
    if (!(length >= 0 && length <= kMaxElements)) refuse();
    return static_cast<int64_t>(std::ceil(length));
  }
  start = cast(start, DType::Int64);
  end = cast(end, DType::Int64);
  const std::optional<Size> known = known_distance(start, end);
  const Size distance = known ? *known : context.known_size(end - start);
  const int64_t stride = step.to_int();
  if (stride > 0 ? distance < 0 : distance > 0) refuse();
  if (distance == 0) return 0;
  const Size whole_steps = (stride > 0 ? distance - 1 : distance + 1) / stride;
  if (whole_steps >= kMaxElements) refuse();
  return whole_steps + 1;
}

Value stepped_range(Context& context, Operand start, Operand end, Scalar step, UnusedRest /*options*/) {
  const Value steps = counter(context.graph(), range_length(context, start.value, end.value, step));
  if (!is_float(context.result_dtype()) || !(step.is_float() || is_float(start.value.dtype()))) {
    return shifted(scaled(steps, step), start.to(DType::Int64));
  }
  const auto first = uniform_value(start.value);
  // Small whole numbers are exact in any order, so a range of them whose length varies needs no table.
  const auto is_small_and_whole = [](Scalar number) {
    return std::fabs(number.to_double()) <= 4096 && number.to_double() == std::floor(number.to_double());
  };
  const bool needs_no_table =
      first && !steps.size(0).is_constant() && is_small_and_whole(*first) && is_small_and_whole(step) &&
      std::fabs(step.to_double()) * static_cast<double>(steps.size(0).highest()) < 0x1p23;
  if (first && !needs_no_table && steps.element_count() <= kMaxTableSize) {
    // Rounded once, as PyTorch does, without asking the device for float64.
    return host_table(context.graph(), {context.result_dtype(), steps.shape()}, [&](int64_t i) {
      return first->to_double() + static_cast<double>(i) * step.to_double();
    });
  }
  const DType dtype = widened(context.result_dtype());
  return shifted(scaled(cast(steps, dtype), step), start.to(dtype));
}

Value unit_range(Context& context, Operand start, Operand end, UnusedRest /*options*/) {
  return stepped_range(context, start, end, 1, {});
}

Value range_from_zero(Context& context, Operand end, UnusedRest /*options*/) {
  return unit_range(context, {full(context.graph(), {DType::Int64, {}}, 0), true}, end, {});
}

}  // namespace

void add_factory_operators(Table& table) {
  table.add("full", filled);
  table.add("zeros empty empty_strided empty_permuted dim_order_ops::_empty_dim_order", filled_with<0>);
  table.add("ones", filled_with<1>);
  table.add("full_like fill", [](Context& context, Value like, Operand value, UnusedRest /*options*/) {
    return filled(context, like.shape(), value, {});
  });
  table.add("zeros_like empty_like zero", filled_like<0>);
  table.add("ones_like", filled_like<1>);
  table.add("new_full", [](Context& context, Unused /*like*/, const Sizes& shape, Operand value,
                           UnusedRest /*options*/) { return filled(context, shape, value, {}); });
  table.add("new_zeros new_empty", new_filled<0>);
  table.add("new_ones", new_filled<1>);
  table.add(
      "scalar_tensor prims::scalar_tensor",
      [](Context& context, Operand value, UnusedRest /*options*/) { return filled(context, {}, value, {}); });
  table.add("arange", range_from_zero);
  table.add("arange.start", unit_range);
  table.add("arange.start_step arange.start_out", stepped_range);

  // Tensors have no memory format here, and the result's declaration makes the conversion.
  table.add(
      "_to_copy clone contiguous alias alias_copy detach detach_copy lift_fresh lift_fresh_copy "
      "_conj_physical conj_physical "
      "dim_order_ops::_to_dim_order_copy dim_order_ops::_clone_dim_order et_copy::_h2d_copy "
      "et_copy::_d2h_copy",
      [](Value x, UnusedRest /*options*/) { return x; });
  table.add("copy", [](Value destination, Value source, Unused /*non_blocking*/) {
    return expand(cast(source, destination.dtype()), destination.shape());
  });
}

}  // namespace ingot::ops
