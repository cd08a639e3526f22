// From the files given with --input to the tensors that a method takes.
#include <cmath>
#include <cstring>

#include "core/scalar.h"
#include "formats/npy/npz.h"
#include "runtime/signature.h"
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

bool is_wide_unsigned(DType dtype) {
  return dtype == DType::UInt16 || dtype == DType::UInt32 || dtype == DType::UInt64;
}

/// Also of the unsigned dtypes that NumPy has and no program computes with.
Scalar load_element(DType dtype, const std::byte* address) {
  if (!is_wide_unsigned(dtype)) return Scalar::load(dtype, address);
  std::uint64_t value = 0;
  std::memcpy(&value, address, size_of(dtype));
  return value >> 63 == 0 ? Scalar(value) : Scalar(static_cast<double>(value));
}

/// A float may be rounded, but not to infinity. Any other dtype must hold the very value.
bool survives(Scalar value, Scalar converted) {
  if (converted.is_float()) return std::isfinite(converted.to_double()) || !std::isfinite(value.to_double());
  return value.is_float() ? value.to_double() == converted.to_double() : value == converted;
}

Tensor converted_without_loss(const Tensor& tensor, DType dtype, std::size_t position) {
  Tensor result = Tensor::empty(dtype, tensor.shape());
  const auto* from = static_cast<const std::byte*>(tensor.data());
  auto* to = static_cast<std::byte*>(result.data());
  const std::int64_t count = tensor.element_count();
  for (std::int64_t i = 0; i < count; ++i, from += size_of(tensor.dtype()), to += size_of(dtype)) {
    const Scalar value = load_element(tensor.dtype(), from);
    value.store(dtype, to);
    if (survives(value, Scalar::load(dtype, to))) continue;
    fail("input {} is {} and must be {}, which cannot hold its element {}, {}", position,
         name_of(tensor.dtype()), name_of(dtype), i, to_string(value));
  }
  return result;
}

Tensor as_input(const InputArray& array, const TensorSpec& spec, std::size_t position) {
  const DType given = array.tensor.dtype();
  const bool converts = given != spec.dtype && given != DType::Complex64 && given != DType::Complex128;
  Tensor input = converts ? converted_without_loss(array.tensor, spec.dtype, position) : array.tensor;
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
