// Reads a program file's method as ATen calls, from which Python recovers an ExportedProgram.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "formats/pte/read_method.h"
#include "runtime/constants.h"

namespace ingot::python {
namespace {

ops::Function read_method_of_file(const std::string& path, const std::string& method,
                                  const std::vector<std::string>& data_files) {
  const formats::SharedBytes content = formats::pte::map_file(path);
  return in_context(path, [&] {
    const formats::pte::File file(content);
    formats::pte::NamedWeights weights(file);
    for (const std::string& data_file : data_files) weights.add_data_file(data_file);
    return formats::pte::read_method(file, weights, file.find_method(method)).function;
  });
}

/// A copy, because the file's own bytes cannot be written to.
std::optional<Tensor> copy_of_stored_value(const ops::Variable& variable) {
  if (!variable.weight) return std::nullopt;
  const Tensor stored = runtime::host_tensor(variable.weight);
  Tensor copy = Tensor::empty(stored.dtype(), stored.shape());
  copy.copy_from(stored);
  return copy;
}

}  // namespace

void bind_recovery(nb::module_& module) {
  module.def("read_method", read_method_of_file);
  module.def("stored_value", copy_of_stored_value);
}

}  // namespace ingot::python
