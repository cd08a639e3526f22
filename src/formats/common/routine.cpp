#include "formats/common/routine.h"

#include "core/fail.h"

namespace ingot::formats {
namespace {

void renumber(ops::Argument& argument, int shift) {
  if (auto* variable = std::get_if<ops::VariableId>(&argument.value)) variable->index += shift;
  if (auto* list = std::get_if<std::vector<ops::Argument>>(&argument.value)) {
    for (ops::Argument& item : *list) renumber(item, shift);
  }
}

void renumber(ops::Block& block, int shift) {
  for (ops::Call& call : block) {
    for (ops::Argument& argument : call.arguments) renumber(argument, shift);
    for (ops::VariableId& result : call.results) result.index += shift;
    for (ops::Block& inner : call.blocks) renumber(inner, shift);
  }
}

std::size_t footprint(const std::vector<ops::Argument>& arguments) {
  std::size_t bytes = arguments.size() * sizeof(ops::Argument);
  for (const ops::Argument& argument : arguments) {
    if (const auto* text = std::get_if<std::string>(&argument.value)) bytes += text->size();
    if (const auto* list = std::get_if<std::vector<ops::Argument>>(&argument.value))
      bytes += footprint(*list);
  }
  return bytes;
}

std::size_t footprint(const ops::Block& block) {
  std::size_t bytes = sizeof(ops::Block);
  for (const ops::Call& call : block) {
    bytes += sizeof call + call.name.size() + call.overload.size() + call.origin.size() +
             footprint(call.arguments) + call.results.size() * sizeof(ops::VariableId);
    for (const ops::Block& inner : call.blocks) bytes += footprint(inner);
  }
  return bytes;
}

std::size_t footprint(const ops::DeclaredSizes& sizes) {
  std::size_t bytes = 0;
  for (const ops::Symbol& symbol : sizes.symbols) bytes += sizeof symbol + symbol.name.size();
  const auto count = [&](const std::vector<ops::SizeExpression>& expressions) {
    for (const ops::SizeExpression& terms : expressions) bytes += terms.size() * sizeof(ops::SizeTerm);
  };
  for (const ops::InputSizes& input : sizes.inputs) count(input.dims);
  count(sizes.guards);
  return bytes;
}

/// A method has one precision, so parts that disagree get the safe one.
Precision common_precision(Precision first, Precision second) {
  if (first == Precision::Default) return second;
  return second == Precision::Default || second == first ? first : Precision::Float32;
}

}  // namespace

TensorType checked_type(int64_t dtype_code, Shape shape) {
  const std::optional<DType> dtype = dtype_from_code(dtype_code);
  if (!dtype)
    fail("{} is not the code of a dtype: the file is damaged, or newer than this Ingot", dtype_code);
  if (shape.size() > kMaxRank)
    fail_unsupported("a tensor has {} dims; the limit is {}", shape.size(), kMaxRank);
  element_count(shape);
  return {*dtype, std::move(shape)};
}

ops::VariableId add_variable(ops::Function& function, ops::Variable variable) {
  function.variables.push_back(std::move(variable));
  return {static_cast<std::int32_t>(function.variables.size() - 1)};
}

ops::Argument list_argument(const std::vector<int64_t>& values) {
  std::vector<ops::Argument> items(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) items[i].value = values[i];
  return {std::move(items)};
}

ops::Call make_call(std::string_view name, std::vector<ops::Argument> arguments,
                    std::vector<ops::VariableId> results) {
  const std::size_t dot = name.find('.');
  return {.name = std::string(name.substr(0, dot)),
          .overload = std::string(dot == std::string_view::npos ? "" : name.substr(dot + 1)),
          .arguments = std::move(arguments),
          .results = std::move(results)};
}

std::size_t footprint(const ops::Function& function) {
  std::size_t bytes = footprint(function.body) + footprint(function.outputs) + footprint(function.sizes) +
                      (function.inputs.size() + function.states.size()) * sizeof(ops::VariableId);
  for (const ops::Variable& variable : function.variables) bytes += sizeof variable + variable.name.size();
  return bytes;
}

void inline_routine(Routine& caller, ops::Block& block, Routine callee,
                    std::span<const ops::Argument> arguments, std::span<const ops::VariableId> results,
                    const std::string& origin) {
  caller.precision = common_precision(caller.precision, callee.precision);
  ops::Function& inner = callee.function;
  const int shift = static_cast<int>(caller.function.variables.size());
  for (ops::Variable& variable : inner.variables) add_variable(caller.function, std::move(variable));
  for (const ops::VariableId state : inner.states) caller.function.states.push_back({state.index + shift});

  const auto hand_over = [&](const ops::Argument& source, ops::VariableId destination) {
    block.push_back(make_call("ingot::assign", {source}, {destination}));
    block.back().origin = origin;
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) hand_over(arguments[i], {inner.inputs[i].index + shift});
  renumber(inner.body, shift);
  for (ops::Call& call : inner.body) block.push_back(std::move(call));
  for (std::size_t i = 0; i < results.size(); ++i) {
    renumber(inner.outputs[i], shift);
    hand_over(inner.outputs[i], results[i]);
  }
}

}  // namespace ingot::formats
