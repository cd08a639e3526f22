#include "support/architectures.h"

#include <cstdlib>

#include "formats/pte/listing.h"
#include "formats/pte/read_method.h"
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
  std::vector<TensorType> inputs;
  for (const ops::VariableId input : function.inputs) inputs.push_back(function.variables[input.index].type);
  return ops::lower(function, inputs);
}

ir::Graph miniature(const std::string& name) {
  return lower_without_weights(test_data_dir() + "/architectures/" + name + ".pte");
}

}  // namespace ingot::testing
