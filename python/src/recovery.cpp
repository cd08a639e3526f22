// Reads a program file's method as ATen calls, from which Python recovers an ExportedProgram.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "runtime/constants.h"
#include "tools/model_file.h"

namespace ingot::python {
namespace {

ops::Function read_method_of_file(const Path& path, const std::string& method,
                                  const std::vector<Path>& data_files) {
  return tools::read_routine(path, method, {.data_files = as_strings(data_files)}).function;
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
