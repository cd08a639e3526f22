#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <string>
#include <vector>

// The parts of the module ingot._core. What they add is described in python/ingot/_core.pyi.
namespace ingot::python {

namespace nb = nanobind;

/// A file's name crosses as a path, since unlike a string it need not be UTF-8.
using Path = std::filesystem::path;
inline std::vector<std::string> as_strings(const std::vector<Path>& paths) {
  return {paths.begin(), paths.end()};
}

void bind_tensor(nb::module_& module);
void bind_program(nb::module_& module);
void bind_language_model(nb::module_& module);
void bind_function(nb::module_& module);
void bind_checkpoint(nb::module_& module);
void bind_torch_device(nb::module_& module);
void bind_recovery(nb::module_& module);
void bind_operators(nb::module_& module);

}  // namespace ingot::python
