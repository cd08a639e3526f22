#include "support/architectures.h"

#include <cstdlib>

#include "formats/pte/listing.h"
#include "formats/pte/read_method.h"
#include "ir/build.h"
#include "ops/lower.h"
#include "support/paths.h"

namespace ingot::testing {

ir::Graph lower_without_weights(const std::string& path) {
  namespace pte = formats::pte;
  const pte::File file(pte::map_file(path));
  const int method = file.find_method("");
  std::map<std::string, Tensor> zeros;
  const pte::Listing listing = file.listing(method);
  for (const pte::Value& value : listing.values) {
    const auto* tensor = std::get_if<pte::TensorValue>(&value);
    if (tensor == nullptr || !tensor->external) continue;
    const std::shared_ptr<void> bytes(std::calloc(tensor->type.byte_count() + 1, 1), std::free);
    zeros[tensor->name] =
        Tensor::wrap(bytes.get(), tensor->type.dtype, tensor->type.shape, Device::cpu(), bytes);
  }
  pte::NamedWeights weights(file);
  weights.add_given(zeros);
  const ops::Function function = pte::read_method(file, weights, method).function;
  std::vector<ValueType> inputs;
  for (const ops::VariableId input : function.inputs)
    inputs.emplace_back(function.variables[input.index].type);
  return ops::lower(function, inputs);
}

ir::Graph miniature(const std::string& name) {
  return lower_without_weights(test_data_dir() + "/architectures/" + name + ".pte");
}

ir::Graph encoder_layer(DType dtype, Size batch, Size length) {
  constexpr int64_t kHeads = 4;
  constexpr int64_t kWidth = 256;
  ir::Graph graph;
  const ir::Value x = ir::input(graph, {dtype, {batch, length, kWidth}});
  const ir::Value present = ir::input(graph, {DType::Bool, {batch, 1, 1, length}});
  const auto linear = [&](ir::Value rows) {
    return ir::matmul_transposed(rows, ir::input(graph, {dtype, {kWidth, kWidth}}));
  };
  const auto heads = [&] {
    return ir::transpose(ir::reshape(linear(x), {batch, length, kHeads, kWidth / kHeads}), 1, 2);
  };
  const ir::Value zero = ir::full(graph, {DType::Float32, {}}, 0);
  const ir::Value bias = ir::select(present, zero, ir::full_like(zero, lowest_value(DType::Float32)));
  const ir::Value attended = ir::attention(heads(), heads(), heads(),
                                           ir::full(graph, {DType::Bool, {}}, true), bias, {0.125, false});
  const ir::Value y = ir::softmax(x + linear(ir::reshape(ir::transpose(attended, 1, 2), x.shape())), 2);
  graph.outputs = {y.id, (ir::reduce(ir::ReduceOp::Sum, y, {1}) / length).id};
  return graph;
}

}  // namespace ingot::testing
