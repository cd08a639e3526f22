#pragma once

#include <nanobind/nanobind.h>

// The parts of the module ingot._core. What they add is described in python/ingot/_core.pyi.
namespace ingot::python {

namespace nb = nanobind;

void bind_tensor(nb::module_& module);
void bind_program(nb::module_& module);
void bind_function(nb::module_& module);
void bind_checkpoint(nb::module_& module);
void bind_torch_device(nb::module_& module);
void bind_recovery(nb::module_& module);
void bind_operators(nb::module_& module);

}  // namespace ingot::python
