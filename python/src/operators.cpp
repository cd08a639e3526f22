// The operator table, and a way to run a Function without a file, for the comparison with PyTorch.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "ingot_internal/exporting.h"
#include "ingot_internal/hosting.h"

namespace ingot::python {
namespace {

std::vector<Tensor> run_function(const ops::Function& function, const std::vector<Tensor>& inputs,
                                 const std::string& device) {
  if (device == "interpreter") return tools::interpret_function(function, inputs);
  return runtime::load_function("function", function, Device::open(device), Precision::Float32).run(inputs);
}

}  // namespace

void bind_operators(nb::module_& module) {
  module.def("run_function", run_function);
  module.def("operator_names", [] {
    std::vector<std::string> names;
    for (const ops::OperatorName& entry : ops::operator_names()) names.push_back(entry.name);
    return names;
  });
}

}  // namespace ingot::python
