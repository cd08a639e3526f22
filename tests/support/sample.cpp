#include "support/sample.h"

namespace ingot::testing {

std::uint64_t Random::bits() {
  // SplitMix64.
  std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15ULL;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9ULL;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebULL;
  return mixed ^ (mixed >> 31);
}

Tolerance rounded_once(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {.absolute = 1e-6, .relative = 1e-3};
    case DType::BFloat16: return {.absolute = 1e-6, .relative = 8e-3};
    case DType::Float32: return {.absolute = 1e-6, .relative = 1e-5};
    default: return {.absolute = 1e-15, .relative = 1e-13};
  }
}

Tolerance accumulated(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {.of_largest = 3e-3};
    case DType::BFloat16: return {.of_largest = 2.4e-2};
    case DType::Float32: return {.of_largest = 2e-5};
    default: return {.of_largest = 1e-12};
  }
}

ir::Array Sample::noise(DType dtype, const Shape& shape, double scale) {
  ir::Array data = ir::Array::zeros({dtype, shape});
  for (int64_t i = 0, count = element_count(shape); i < count; ++i) {
    if (is_float(dtype)) {
      data.set(i, random.signed_unit() * scale);
    } else {
      data.set(i, dtype == DType::Bool ? random.between(0, 1) : random.between(-8, 8));
    }
  }
  return data;
}

ir::Value Sample::input(ir::Array data) {
  inputs.push_back(std::move(data));
  return ir::input(graph, inputs.back().type);
}

ir::Value Sample::input_of(DType dtype, const Shape& shape, const std::vector<Scalar>& values) {
  ir::Array data = ir::Array::zeros({dtype, shape});
  for (int64_t i = 0, count = element_count(shape); i < count; ++i) data.set(i, values[i % values.size()]);
  return input(std::move(data));
}

ir::Value Sample::indices(const Shape& shape, int64_t extent) {
  std::vector<Scalar> values(element_count(shape));
  for (Scalar& value : values) value = random.below(extent);
  return input_of(DType::Int64, shape, values);
}

ir::Value Sample::weight(ir::Array data) {
  return ir::constant(graph, ir::Weight::own(data.type, std::move(data.bytes)));
}

ir::Value Sample::state(DType dtype, const Shape& shape) {
  states.push_back(noise(dtype, shape));
  state_tolerances.emplace_back();
  return ir::state(graph, states.back().type);
}

void Sample::expect(ir::Value output, Tolerance tolerance) {
  graph.outputs.push_back(output.id);
  output_tolerances.push_back(tolerance);
}

void Sample::update(ir::Value state, ir::Value next, Tolerance tolerance) {
  const int index = state.node().as<ir::op::State>()->index;
  graph.next_states[index] = next.id;
  state_tolerances[index] = tolerance;
}

}  // namespace ingot::testing
