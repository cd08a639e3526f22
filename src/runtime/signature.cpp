#include "runtime/signature.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/backend.h"
#include "core/fail.h"
#include "core/scalar.h"
#include "runtime/size_check.h"

namespace ingot::runtime {
namespace {

TensorSpec number_spec(DType dtype) { return {.dtype = dtype, .is_number = true}; }

TensorSpec spec_of_variable(const ops::Variable& variable) {
  switch (variable.kind) {
    case ops::Variable::Kind::Int: return number_spec(DType::Int64);
    case ops::Variable::Kind::Double: return number_spec(DType::Float64);
    case ops::Variable::Kind::Bool: return number_spec(DType::Bool);
    case ops::Variable::Kind::Tensor: break;
  }
  return {variable.type.dtype, variable.type.shape, variable.dynamic};
}

TensorSpec spec_of_output(const ops::Function& function, const ops::Argument& output) {
  if (const auto* variable = std::get_if<ops::VariableId>(&output.value)) {
    return spec_of_variable(function.variables[variable->index]);
  }
  if (std::holds_alternative<int64_t>(output.value)) return number_spec(DType::Int64);
  if (std::holds_alternative<double>(output.value)) return number_spec(DType::Float64);
  if (std::holds_alternative<bool>(output.value)) return number_spec(DType::Bool);
  fail_unsupported("an output is neither a tensor nor a number");
}

bool has_dtype_and_rank(const TensorSpec& spec, const Tensor& tensor) {
  return tensor.defined() && tensor.dtype() == spec.dtype && tensor.shape().size() == spec.shape.size();
}

std::optional<std::size_t> first_wrong_dim(const TensorSpec& spec, const Shape& given) {
  for (std::size_t dim = 0; dim < given.size(); ++dim) {
    if (spec.dynamic ? given[dim] > spec.shape[dim] : given[dim] != spec.shape[dim]) return dim;
  }
  return std::nullopt;
}

void check_fixed_value(const TensorSpec& spec, const Tensor& input, std::size_t position) {
  if (!spec.fixed_value) return;
  std::array<std::byte, sizeof(int64_t)> bytes{};
  input.device().backend().download(bytes.data(), input.data(), input.byte_count());
  const double given = Scalar::load(input.dtype(), bytes.data()).to_double();
  if (given == *spec.fixed_value || (std::isnan(given) && std::isnan(*spec.fixed_value))) return;
  fail("input {} is {}, but export fixed it at {}; to vary it, export it as a tensor or as dynamic", position,
       given, *spec.fixed_value);
}

void give_names(std::vector<TensorSpec>& specs, const std::vector<std::string>& names) {
  for (std::size_t i = 0; i < std::min(specs.size(), names.size()); ++i) specs[i].name = names[i];
}

}  // namespace

std::vector<TensorSpec> input_specs(const formats::Routine& routine) {
  const ops::Function& function = routine.function;
  std::vector<TensorSpec> specs;
  specs.reserve(function.inputs.size());
  for (const ops::VariableId input : function.inputs)
    specs.push_back(spec_of_variable(function.variables[input.index]));
  for (const auto& [position, value] : routine.fixed_inputs) specs[position].fixed_value = value;
  give_names(specs, routine.calling.input_names);
  return specs;
}

std::vector<TensorSpec> output_specs(const formats::Routine& routine) {
  const ops::Function& function = routine.function;
  std::vector<TensorSpec> specs;
  specs.reserve(function.outputs.size());
  for (const ops::Argument& output : function.outputs) specs.push_back(spec_of_output(function, output));
  give_names(specs, routine.calling.output_names);
  return specs;
}

std::string describe(const TensorSpec& spec) {
  if (spec.is_number) return fmt::format("{} number", name_of(spec.dtype));
  return to_string(TensorType{spec.dtype, spec.shape}) + (spec.dynamic ? " at most" : "");
}

void check_input(const TensorSpec& spec, const Tensor& input, std::size_t position) {
  if (!input.defined()) fail("input {} is an undefined tensor", position);
  std::string detail;
  if (has_dtype_and_rank(spec, input)) {
    const std::optional<std::size_t> dim = first_wrong_dim(spec, input.shape());
    if (!dim) return check_fixed_value(spec, input, position);
    detail = fmt::format(": dim {} {}", *dim, spec.dynamic ? "is too large" : "differs");
  }
  fail("input {} is {}, but must be {}{}", position, to_string(TensorType{input.dtype(), input.shape()}),
       describe(spec), detail);
}

void check_inputs(std::span<const TensorSpec> specs, const ops::DeclaredSizes& sizes,
                  std::span<const Tensor> inputs) {
  if (inputs.size() != specs.size()) {
    std::string wanted;
    for (const TensorSpec& spec : specs) wanted += (wanted.empty() ? " (" : ", ") + describe(spec);
    fail("it takes {} input{}{}, but was given {}", specs.size(), specs.size() == 1 ? "" : "s",
         wanted.empty() ? "" : wanted + ")", inputs.size());
  }
  // The declared sizes go first, for they know the rule that a wrong size breaks.
  if (std::equal(specs.begin(), specs.end(), inputs.begin(), has_dtype_and_rank)) check_sizes(sizes, inputs);
  for (std::size_t i = 0; i < specs.size(); ++i) check_input(specs[i], inputs[i], i);
}

}  // namespace ingot::runtime
