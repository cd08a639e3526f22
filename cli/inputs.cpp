// From the files given with --input to the tensors that a method takes.
#include <algorithm>
#include <set>

#include "support.h"

namespace ingot::cli {
namespace {

struct InputArray {
  /// The file and, for one of several arrays in it, its name.
  std::string source;
  Tensor tensor;
  /// Among the inputs, if a name has decided it.
  std::optional<std::size_t> position;
};

/// As numpy.savez names the arrays that it is given by position.
bool is_positional(const std::vector<formats::npy::NamedArray>& arrays) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].name != fmt::format("arr_{}", i)) return false;
  }
  return true;
}

/// The position of the input that has this name, if one has.
std::optional<std::size_t> position_named(const Method& method, std::string_view name) {
  const std::vector<TensorSpec>& specs = method.inputs();
  const auto found =
      std::find_if(specs.begin(), specs.end(), [&](const TensorSpec& spec) { return spec.name == name; });
  return name.empty() || found == specs.end() ? std::nullopt
                                              : std::optional<std::size_t>(found - specs.begin());
}

InputArray read_named_array(const Method& method, const std::string& name, const std::string& path) {
  const std::optional<std::size_t> position = position_named(method, name);
  if (!position) {
    std::vector<std::string> names;
    for (const TensorSpec& spec : method.inputs()) {
      if (!spec.name.empty()) names.push_back(spec.name);
    }
    fail("{0}={1}: there is no such file, and no input is named {0}; {2}", name, path,
         names.empty() ? "the program has no names, so give its inputs in order"
                       : "the names are " + joined(names));
  }
  const std::vector<formats::npy::NamedArray> arrays = formats::npy::load_arrays(path);
  if (arrays.size() != 1) fail("{}: it has {} arrays, and {} is one input", path, arrays.size(), name);
  return {path, arrays.front().tensor, position};
}

std::vector<InputArray> read_arrays(const std::vector<std::string>& arguments, const Method& method) {
  std::vector<InputArray> inputs;
  for (const std::string& path : arguments) {
    std::error_code unreadable;
    if (const std::size_t sign = path.find('=');
        sign != std::string::npos && !std::filesystem::exists(os::native_path(path), unreadable)) {
      inputs.push_back(read_named_array(method, path.substr(0, sign), path.substr(sign + 1)));
      continue;
    }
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

/// The arrays without a name take the places that the others leave, in order.
std::vector<InputArray> in_order(std::vector<InputArray> arrays, const Method& method) {
  std::set<std::size_t> taken;
  for (const InputArray& array : arrays) {
    if (array.position && !taken.insert(*array.position).second)
      fail("input {} is given twice", method.inputs()[*array.position].name);
  }
  std::size_t next = 0;
  for (InputArray& array : arrays) {
    while (taken.contains(next)) ++next;
    if (!array.position) array.position = next++;
  }
  std::sort(arrays.begin(), arrays.end(),
            [](const auto& a, const auto& b) { return a.position < b.position; });
  return arrays;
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
  const std::vector<InputArray> arrays = in_order(read_arrays(model.inputs, method), method);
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
