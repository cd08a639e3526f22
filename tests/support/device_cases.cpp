#include "support/case_list.h"

namespace ingot::testing {

using ir::ElementOp;
using ir::Value;

namespace {

Value at_least_float32(Value x) { return is_half(x.dtype()) ? ir::cast(x, kF32) : x; }

Value mean_of_last_dim(Value x) { return ir::reduce(ir::ReduceOp::Sum, x, {x.rank() - 1}) / x.size(-1); }

Value normalised(Value x) { return x * ir::apply(ElementOp::Rsqrt, {mean_of_last_dim(x * x) + 1e-5}); }

}  // namespace

void CaseList::add(const std::string& name, const std::vector<DType>& dtypes,
                   const std::function<void(Sample&, DType)>& build) {
  for (const DType dtype : dtypes) {
    cases.push_back({family_, name + " " + std::string(name_of(dtype)),
                     [build, dtype](Sample& sample) { build(sample, dtype); }});
  }
}

Value relu(Value x) { return ir::apply(ElementOp::Max, {x, ir::full_like(x, 0)}); }

Value layer_norm(Value x, Value gain, Value shift) {
  const Value wide = at_least_float32(x);
  return ir::cast(
      normalised(wide - mean_of_last_dim(wide)) * at_least_float32(gain) + at_least_float32(shift),
      x.dtype());
}

Value rms_norm(Value x, Value gain) { return ir::cast(normalised(at_least_float32(x)), x.dtype()) * gain; }

Value look_up(Value table, Value rows) {
  Shape shape = rows.shape();
  shape.push_back(1);
  return ir::gather(table, {ir::reshape(rows, shape), ir::iota(*table.graph, {table.size(1)}, 0)});
}

std::vector<DeviceCase> device_cases() {
  CaseList list;
  add_element_cases(list);
  add_layout_cases(list);
  add_reduction_cases(list);
  add_long_row_cases(list);
  add_product_cases(list);
  add_attention_cases(list);
  return std::move(list.cases);
}

}  // namespace ingot::testing
