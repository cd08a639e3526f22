#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "ingot/error.h"
#include "ir/interpreter.h"
#include "ops/lower.h"

namespace ingot::ops {

/// An Argument that can be written as a literal, a variable or a braced list.
struct Given {
  Argument argument;

  // NOLINTBEGIN(google-explicit-constructor)
  Given(std::monostate /*none*/) {}
  Given(bool flag) : argument{flag} {}
  Given(int number) : argument{int64_t{number}} {}
  Given(int64_t number) : argument{number} {}
  Given(double number) : argument{number} {}
  Given(VariableId id) : argument{id} {}
  // NOLINTEND(google-explicit-constructor)
  Given(std::initializer_list<Given> items) {
    std::vector<Argument> list;
    for (const Given& item : items) list.push_back(item.argument);
    argument.value = std::move(list);
  }
};

inline constexpr std::monostate kNone;

/// Builds a function call by call, and runs it on the interpreter.
class FunctionTest : public ::testing::Test {
 protected:
  VariableId declare(Variable variable) {
    function.variables.push_back(std::move(variable));
    return {static_cast<std::int32_t>(function.variables.size() - 1)};
  }
  VariableId tensor(Shape shape, DType dtype = DType::Float32) {
    return declare({.type = {dtype, std::move(shape)}});
  }
  VariableId bounded(Shape shape, DType dtype = DType::Float32) {
    return declare({.type = {dtype, std::move(shape)}, .dynamic = true});
  }
  VariableId integer() { return declare({.kind = Variable::Kind::Int}); }
  VariableId flag() { return declare({.kind = Variable::Kind::Bool}); }

  VariableId input(Shape shape, const std::vector<double>& values, DType dtype = DType::Float32) {
    inputs.push_back(ir::Array::zeros({dtype, shape}));
    for (int i = 0; i < values.size(); ++i) inputs.back().set(i, values[i]);
    return function.inputs.emplace_back(tensor(std::move(shape), dtype));
  }
  /// A number that only a run can tell.
  VariableId number_input(double value) {
    return call("aten::_local_scalar_dense", {input({1}, {value}, DType::Int64)}, integer());
  }

  static Call make_call(const std::string& name, const std::vector<Given>& arguments,
                        std::vector<VariableId> results) {
    const std::size_t dot = name.find('.');
    Call made{
        name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1), {}, std::move(results)};
    for (const Given& given : arguments) made.arguments.push_back(given.argument);
    return made;
  }
  VariableId call(const std::string& name, const std::vector<Given>& arguments, VariableId result) {
    function.body.push_back(make_call(name, arguments, {result}));
    return result;
  }
  void control(const std::string& name, VariableId condition, std::vector<Block> blocks) {
    function.body.push_back(make_call(name, {condition}, {}));
    function.body.back().blocks = std::move(blocks);
  }

  std::vector<double> run(VariableId result) {
    function.outputs = {{result}};
    std::vector<ValueType> types;
    for (const ir::Array& array : inputs) types.emplace_back(array.type);
    const auto probe = [&](ir::Graph partial, ir::NodeId node, Question /*question*/) {
      ++probes;
      partial.outputs = {node};
      auto scratch = states_for(partial);
      return interpret(partial, inputs, scratch).front().get(0).bits();
    };
    graph = lower(function, types, {.probe = probe});
    states = states_for(graph);
    const ir::Array output = interpret(graph, inputs, states).front();
    std::vector<double> values(output.type.element_count());
    for (int i = 0; i < values.size(); ++i) values[i] = output.get(i).to_double();
    return values;
  }
  std::string error_of(VariableId result) {
    try {
      run(result);
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  }

  Function function;
  std::vector<ir::Array> inputs;
  std::vector<ir::Array> states;
  ir::Graph graph;
  int probes = 0;

 private:
  std::vector<ir::Array> states_for(const ir::Graph& lowered) const {
    std::vector<ir::Array> all = states;
    while (all.size() < lowered.states.size()) all.push_back(ir::Array::zeros(lowered.states[all.size()]));
    return all;
  }
};

}  // namespace ingot::ops
