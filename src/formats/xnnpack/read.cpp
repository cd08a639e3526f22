#include "formats/xnnpack/read.h"

#include <algorithm>

#include "formats/xnnpack/node.h"

namespace ingot::formats::xnnpack {
namespace {

/// By position among the arguments, the ids of the values that are passed in and out.
struct Externals {
  explicit Externals(const Payload& payload) {
    for (const auto& [id, value] : payload.declarations()) {
      if (value.input) inputs.emplace(*value.input, id);
      if (value.output) outputs.emplace(*value.output, id);
    }
    if (outputs.empty()) fail("it has no output: the file is damaged");
  }

  /// The program may pass inputs that the graph has no use for.
  std::size_t input_count() const { return outputs.begin()->first; }

  std::multimap<std::uint32_t, int64_t> inputs;
  std::map<std::uint32_t, int64_t> outputs;
};

bool is_row_major(const Shape& dim_order) { return std::is_sorted(dim_order.begin(), dim_order.end()); }

Shape inverse(const Shape& order) {
  Shape result(order.size());
  for (int i = 0; i < std::ssize(order); ++i) result[order[i]] = i;
  return result;
}

void expect_tensor(const Parameter& parameter, DType dtype, std::size_t position) {
  if (parameter.variable.kind != ops::Variable::Kind::Tensor || parameter.variable.type.dtype != dtype)
    fail("argument {} must be a tensor of {}, but is {}", position, name_of(dtype),
         to_string(parameter.variable.type));
}

void take_inputs(const Payload& payload, const Externals& externals, std::span<const Parameter> inputs,
                 Builder& builder, Values& values) {
  for (const Parameter& input : inputs) builder.function().inputs.push_back(builder.add(input.variable));
  for (const auto& [position, id] : externals.inputs) {
    const Parameter& input = checked_at(inputs, position, "input");
    const Declaration& value = payload.declared(id);
    if (value.encoding == Encoding::Dynamic)
      fail("input {} comes without its scales: the file is damaged", position);
    expect_tensor(input, value.type.dtype, position);
    const ops::VariableId given = builder.function().inputs[position];
    values.set_stored(id, is_row_major(input.dim_order) ? given : builder.permuted(given, input.dim_order));
  }
}

void give_outputs(const Externals& externals, std::span<const Parameter> parameters, Builder& builder,
                  Values& values) {
  for (const auto& [position, id] : externals.outputs) {
    const Parameter& output = checked_at(parameters, position, "argument");
    ops::VariableId result = values.stored(id);
    expect_tensor(output, builder.type(result).dtype, position);
    if (!is_row_major(output.dim_order)) result = builder.permuted(result, inverse(output.dim_order));
    const ops::VariableId declared = builder.add(output.variable);
    builder.function().body.push_back(make_call("ingot::assign", {{result}}, {declared}));
    builder.function().outputs.emplace_back().value = declared;
  }
}

}  // namespace

Graph read(const SharedBytes& blob, std::span<const Parameter> parameters,
           const blob::FindWeight& find_weight) {
  const Payload payload(blob);
  const Externals externals(payload);
  if (parameters.size() != externals.input_count() + externals.outputs.size()) {
    fail("it has {} inputs and {} outputs but is called with {} arguments: the file is damaged",
         externals.input_count(), externals.outputs.size(), parameters.size());
  }
  Builder builder(blob, find_weight);
  Values values(payload, builder);
  take_inputs(payload, externals, parameters.first(externals.input_count()), builder, values);
  const std::vector<FlatTable> nodes = payload.nodes();
  for (std::size_t i = 0; i < nodes.size(); ++i)
    in_context(fmt::format("node {}", i), [&] { translate_node(builder, values, nodes[i]); });
  give_outputs(externals, parameters, builder, values);
  return std::move(builder).finish();
}

std::vector<Parameter> declared_parameters(const SharedBytes& blob) {
  const Payload payload(blob);
  std::map<std::uint32_t, Parameter> by_position;
  for (const auto& [id, value] : payload.declarations()) {
    if (const auto position = value.input ? value.input : value.output)
      by_position[*position].variable.type = value.type;
  }
  std::vector<Parameter> parameters;
  for (auto& [position, parameter] : by_position) parameters.push_back(std::move(parameter));
  return parameters;
}

}  // namespace ingot::formats::xnnpack
