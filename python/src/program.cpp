#include "ingot/program.h"
#include "ingot/cache.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "bindings.h"
#include "dtype_caster.h"
#include "ingot_internal/hosting.h"
#include "interrupts.h"

namespace ingot::python {
namespace {

/// A Method serves one thread at a time, which the GIL no longer ensures once it is released.
struct LockedMethod {
  explicit LockedMethod(Method instance) : method(std::move(instance)) {}
  Method method;
  std::mutex mutex;
};

LoadOptions make_load_options(const std::string& device, std::string_view precision,
                              const std::vector<Path>& data_files, std::map<std::string, Tensor> weights,
                              std::int64_t max_trips, std::optional<std::uint64_t> seed) {
  return {Device::open(device),
          precision_from_name(precision),
          as_strings(data_files),
          std::move(weights),
          max_trips,
          seed};
}

Program load_from_file(const Path& path, const LoadOptions& options) { return Program::load(path, options); }

Program load_from_array(const Tensor& bytes, const LoadOptions& options) {
  return Program::load({static_cast<const std::byte*>(bytes.data()), bytes.byte_count()}, bytes.storage(),
                       options);
}

void* as_stream(std::uintptr_t handle) {
  return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

std::vector<Tensor> run_method(LockedMethod& self, const std::vector<Tensor>& inputs, std::uintptr_t stream) {
  return interruptibly([&] {
    const std::lock_guard lock(self.mutex);
    std::vector<Tensor> outputs;
    self.method.run(inputs, outputs, as_stream(stream));
    return outputs;
  });
}

std::pair<Event, std::vector<Tensor>> start_method(LockedMethod& self, const std::vector<Tensor>& inputs,
                                                   std::uintptr_t stream) {
  return interruptibly([&] {
    const std::lock_guard lock(self.mutex);
    std::vector<Tensor> outputs;
    const Event event = self.method.start(inputs, outputs, as_stream(stream));
    return std::pair(event, outputs);
  });
}

void wait_for(const Event& event) {
  try {
    interruptibly([&] { event.wait(); });
  } catch (const nb::python_error&) {
    event.cancel();  // Ctrl-C means the call, not only the wait
    throw;
  }
}

void reset_method_state(LockedMethod& self) {
  const std::lock_guard lock(self.mutex);
  self.method.reset_state();
}

MethodStats method_stats(LockedMethod& self) {
  const std::lock_guard lock(self.mutex);
  return self.method.stats();
}

}  // namespace

void bind_program(nb::module_& module) {
  const nb::call_guard<WithoutGil> without_gil;
  const nb::call_guard<LockingCall> locking;

  nb::class_<TensorSpec>(module, "TensorSpec")
      .def_ro("dtype", &TensorSpec::dtype)
      .def_ro("shape", &TensorSpec::shape)
      .def_ro("dynamic", &TensorSpec::dynamic)
      .def_ro("is_number", &TensorSpec::is_number)
      .def_ro("name", &TensorSpec::name);

  nb::class_<CallingConvention>(module, "CallingConvention")
      .def_ro("input_tree", &CallingConvention::input_tree)
      .def_ro("output_tree", &CallingConvention::output_tree)
      .def_ro("parameters", &CallingConvention::parameters)
      .def_ro("fixed_inputs", &CallingConvention::fixed_inputs)
      .def_ro("fixed_values", &CallingConvention::fixed_values)
      .def_ro("absent_outputs", &CallingConvention::absent_outputs)
      .def_ro("changed_inputs", &CallingConvention::changed_inputs);

  nb::class_<MethodStats>(module, "MethodStats")
      .def_ro("kernels", &MethodStats::kernels)
      .def_ro("device_bytes", &MethodStats::device_bytes);

  nb::class_<Event>(module, "Event")
      .def("is_done", &Event::is_done, without_gil)
      .def("wait", wait_for)
      .def("cancel", &Event::cancel);

  nb::class_<LockedMethod>(module, "Method")
      .def_prop_ro("name", [](const LockedMethod& self) { return self.method.name(); })
      .def_prop_ro("device", [](const LockedMethod& self) { return self.method.device().name(); })
      .def("inputs", [](const LockedMethod& self) { return self.method.inputs(); })
      .def("outputs", [](const LockedMethod& self) { return self.method.outputs(); })
      .def("calling_convention",
           [](const LockedMethod& self) { return runtime::calling_convention(self.method); })
      .def("run", run_method)
      .def("start", start_method)
      .def("reset_state", reset_method_state, locking)
      .def("stats", method_stats, locking);

  const nb::class_<LoadOptions> opaque_options(module, "LoadOptions");
  module.def("load_options", make_load_options, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), without_gil);
  module.attr("default_max_trips") = LoadOptions{}.max_trips;
  module.def(
      "set_cache_dir", [](const Path& folder) { set_cache_dir(folder); }, without_gil);

  nb::class_<Program>(module, "Program")
      .def_static("from_file", load_from_file, without_gil)
      .def_static("from_bytes", load_from_array, without_gil)
      .def_prop_ro("device", [](const Program& self) { return self.device().name(); })
      .def("method_names", &Program::method_names)
      .def("prepare", [](const Program& self) { return interruptibly([&] { return self.prepare(); }); })
      .def(
          "method",
          [](const Program& self, std::string_view name) {
            return std::make_unique<LockedMethod>(self.method(name));
          },
          without_gil)
      .def(
          "method_sharing_state",
          [](const Program& self, std::string_view name, const LockedMethod& peer) {
            return std::make_unique<LockedMethod>(self.method_sharing_state(name, peer.method));
          },
          without_gil);
}

}  // namespace ingot::python
