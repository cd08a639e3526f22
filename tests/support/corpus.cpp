#include "support/corpus.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/os.h"
#include "formats/npy/npy.h"
#include "formats/pte/read_method.h"
#include "ir/interpreter.h"
#include "ops/lower.h"
#include "support/paths.h"
#include "support/scratch.h"

namespace ingot::testing {
namespace {

ProgramCase read_case(const std::string& root, const std::string& path) {
  ProgramCase test;
  test.name = path;
  std::replace_if(
      test.name.begin(), test.name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  test.folder = root + "/" + path;
  const auto facts = nlohmann::json::parse(file_content(test.folder + "/case.json"));
  test.method = facts.at("method");
  test.tolerance = {facts.at("rtol"), facts.at("atol")};
  for (const std::string& name : facts.value("data", std::vector<std::string>())) {
    test.data_files.push_back(test.folder + "/" + name);
  }
  return test;
}

std::vector<ProgramCase> find_cases() {
  std::vector<ProgramCase> cases;
  std::set<std::string> seen;
  for (const std::string& root : {test_data_dir() + "/programs", shared_dir() + "/programs"}) {
    for (const std::string& file : os::matching_paths(root + "/*/*/case.json")) {
      const std::string path = file.substr(root.size() + 1, file.rfind('/') - root.size() - 1);
      if (seen.insert(path).second) cases.push_back(read_case(root, path));
    }
  }
  return cases;
}

std::vector<Tensor> numbered_arrays(const std::string& prefix) {
  std::vector<Tensor> arrays(os::matching_paths(prefix + "*.npy").size());
  for (std::size_t i = 0; i < arrays.size(); ++i)
    arrays[i] = formats::npy::load(fmt::format("{}{}.npy", prefix, i));
  return arrays;
}

ir::Array array_of(const Tensor& tensor) {
  const auto* bytes = static_cast<const std::byte*>(tensor.data());
  return {{tensor.dtype(), tensor.shape()}, {bytes, bytes + tensor.byte_count()}};
}

std::vector<ir::Array> interpret_first_call(const ops::Function& function, const ir::Graph& graph,
                                            const std::vector<Tensor>& inputs) {
  std::vector<ir::Array> arrays(inputs.size());
  std::transform(inputs.begin(), inputs.end(), arrays.begin(), array_of);
  std::vector<ir::Array> states(graph.states.size());
  std::transform(graph.states.begin(), graph.states.end(), states.begin(), ir::Array::zeros);
  for (std::size_t i = 0; i < function.states.size(); ++i) {
    const auto& weight = function.variables[function.states[i].index].weight;
    if (!weight) continue;
    ir::Graph first_value;
    first_value.outputs = {first_value.add(ir::op::Constant{weight}, {}, weight->type)};
    states[i] = ir::interpret(first_value, {}).front();
  }
  return ir::interpret(graph, arrays, states);
}

ir::Graph lower_for(const ops::Function& function, const std::vector<Tensor>& inputs) {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Tensor& input : inputs) types.push_back({input.dtype(), input.shape()});
  return ops::lower(function, types, [&](ir::Graph prefix, ir::NodeId node) {
    prefix.outputs = {node};
    return interpret_first_call(function, prefix, inputs).front().get(0);
  });
}

}  // namespace

std::vector<Tensor> ProgramCase::inputs() const { return numbered_arrays(folder + "/input"); }

std::vector<Tensor> ProgramCase::expected() const { return numbered_arrays(folder + "/expected"); }

formats::Routine ProgramCase::read() const {
  const formats::pte::File file(formats::pte::map_file(model()));
  formats::pte::NamedWeights weights(file);
  for (const std::string& path : data_files) weights.add_data_file(path);
  return formats::pte::read_method(file, weights, file.find_method(method));
}

ir::Graph ProgramCase::lower() const { return lower_for(read().function, inputs()); }

const std::vector<ProgramCase>& program_cases() {
  static const std::vector<ProgramCase> cases = find_cases();
  return cases;
}

ProgramCase frozen_case(const std::string& path) { return read_case(test_data_dir() + "/programs", path); }

std::string frozen_program(const std::string& path) { return test_data_dir() + "/programs/" + path; }

std::vector<Tensor> interpret_function(const ops::Function& function, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  for (const ir::Array& array : interpret_first_call(function, lower_for(function, inputs), inputs)) {
    const Tensor& output = outputs.emplace_back(Tensor::empty(array.type.dtype, array.type.shape));
    std::copy(array.bytes.begin(), array.bytes.end(), static_cast<std::byte*>(output.data()));
  }
  return outputs;
}

}  // namespace ingot::testing
