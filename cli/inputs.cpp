// From the files given with --input to the tensors that a method takes.
#include "support.h"

namespace ingot::cli {
namespace {

struct InputArray {
  /// The file and, for one of several arrays in it, its name.
  std::string source;
  Tensor tensor;
};

/// As numpy.savez names the arrays that it is given by position.
bool is_positional(const std::vector<formats::npy::NamedArray>& arrays) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].name != fmt::format("arr_{}", i)) return false;
  }
  return true;
}

std::vector<InputArray> read_arrays(const std::vector<std::string>& paths) {
  std::vector<InputArray> inputs;
  for (const std::string& path : paths) {
    const std::vector<formats::npy::NamedArray> arrays = formats::npy::load_arrays(path);
    std::vector<std::string> order;
    for (const auto& [name, tensor] : arrays) {
      order.push_back(fmt::format("{} is input {}", name, inputs.size()));
      inputs.push_back({arrays.size() > 1 ? fmt::format("{}, array {}", path, name) : path, tensor});
    }
    if (arrays.size() > 1 && !is_positional(arrays)) {
      notice(printable(
          fmt::format("{}: its arrays are taken in the order they were saved: {}", path, joined(order))));
    }
  }
  return inputs;
}

Tensor as_input(const InputArray& array, const TensorSpec& spec, std::size_t position) {
  const DType given = array.tensor.dtype();
  const bool converts = given != spec.dtype && given != DType::Complex64 && given != DType::Complex128;
  Tensor input =
      converts ? runtime::converted_without_loss(array.tensor, spec.dtype, position) : array.tensor;
  runtime::check_input(spec, input, position);
  // NumPy has no bfloat16, so float32 stands for it.
  if (converts && !(spec.dtype == DType::BFloat16 && given == DType::Float32)) {
    notice(printable(fmt::format("{}: input {} is converted from {} to {}", array.source, position,
                                 name_of(given), name_of(spec.dtype))));
  }
  return input;
}

}  // namespace

std::vector<Tensor> read_inputs(const ModelOptions& model, const Method& method) {
  const std::vector<InputArray> arrays = read_arrays(model.inputs);
  const bool count_fits = arrays.size() == method.inputs().size();  // or else the method refuses them
  std::vector<Tensor> inputs;
  for (const InputArray& array : arrays) {
    const std::size_t position = inputs.size();
    inputs.push_back(in_context(array.source, [&] {
      return count_fits ? as_input(array, method.inputs()[position], position) : array.tensor;
    }));
  }
  return inputs;
}

}  // namespace ingot::cli
