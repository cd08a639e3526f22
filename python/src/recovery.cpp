// Reads a program file's method as ATen calls, from which Python recovers an ExportedProgram.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "ingot_internal/exporting.h"

namespace ingot::python {
namespace {

ops::Function read_method_of_file(const Path& path, const std::string& method,
                                  const std::vector<Path>& data_files) {
  return tools::read_function(path, method, as_strings(data_files));
}

}  // namespace

void bind_recovery(nb::module_& module) {
  module.def("read_method", read_method_of_file);
  module.def("stored_value", tools::stored_value);
}

}  // namespace ingot::python
