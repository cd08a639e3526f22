#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include <exception>

#include "bindings.h"
#include "gil.h"
#include "ingot/error.h"
#include "ingot/progress.h"
#include "ingot_internal/process.h"

namespace ingot::python {
namespace {

const char* exception_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::BadInput: return "BadInputError";
    case ErrorKind::Unsupported: return "UnsupportedError";
    case ErrorKind::Device: return "DeviceError";
    case ErrorKind::Cancelled: return "CancelledError";
  }
  return "Error";
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("ingot._errors").attr(exception_name(error.kind()));
    // Unlike PyErr_SetString, this copes with a message that quotes a damaged file's bytes.
    PyErr_Format(type.ptr(), "%s", error.what());
  }
}

}  // namespace
}  // namespace ingot::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is nanobind's
NB_MODULE(_core, module) {
  using namespace ingot::python;
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  await_calls_at_exit();
  note_main_thread();
  module.def("set_package_folders", [](const std::vector<Path>& folders) {
    ingot::os::set_python_package_folders(as_strings(folders));
  });
  module.attr("version") = INGOT_VERSION;
  module.def("show_progress", ingot::show_progress, nb::arg("enabled") = true,
             "Lets slow work keep a line up to date on standard error, if that is a terminal.");
  bind_tensor(module);
  bind_program(module);
  bind_language_model(module);
  bind_function(module);
  bind_checkpoint(module);
  bind_torch_device(module);
  bind_recovery(module);
  bind_operators(module);
}
