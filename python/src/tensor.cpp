// Tensors, and their exchange with other libraries through DLPack.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "bindings.h"
#include "dtype_caster.h"
#include "gil.h"
#include "ingot_internal/errors.h"

namespace ingot::python {
namespace {

using namespace nb::literals;
using AnyArray = nb::ndarray<nb::ro>;
/// A device's type and number.
using DLPackDevice = std::pair<int, int>;
constexpr DLPackDevice kDLPackHost = {nb::device::cpu::value, 0};

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  const DLPackType type = dlpack_type_of(dtype);
  return {type.code, type.bits, type.lanes};
}

DType dtype_of_array(const AnyArray& array) {
  const nb::dlpack::dtype type = array.dtype();
  return dtype_from_dlpack({type.code, type.bits, type.lanes});
}

Device device_of_array(const AnyArray& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
    case nb::device::rocm_host::value: return Device::cpu();
    case nb::device::cuda::value: return Device::open(fmt::format("cuda:{}", array.device_id()));
    default:
      fail_unsupported("a tensor on DLPack's device type {} cannot be read; move it to the CPU",
                       array.device_type());
  }
}

DLPackDevice dlpack_device(const Tensor& tensor) {
  if (tensor.device() == Device::cpu()) return kDLPackHost;
  const std::string& name = tensor.device().name();
  const int number = std::stoi(name.substr(name.find(':') + 1));
  if (name.starts_with("cuda:")) return {nb::device::cuda::value, number};
  if (name.starts_with("vulkan:")) return {nb::device::vulkan::value, number};
  if (name.starts_with("metal:")) return {nb::device::metal::value, number};
  fail_unsupported("DLPack has no name for {}; copy the tensor with to(\"cpu\")", name);
}

Tensor view_array(const AnyArray& array) {
  const DType dtype = dtype_of_array(array);
  Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  Shape strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  const bool is_empty = array.size() == 0;
  int64_t span = is_empty ? 0 : 1;
  for (std::size_t dim = 0; dim < shape.size() && !is_empty; ++dim) {
    if (strides[dim] < 0) fail("a tensor with negative strides cannot be viewed; make it contiguous");
    span += (shape[dim] - 1) * strides[dim];
  }
  auto storage = std::make_shared<const Storage>(
      Storage{device_of_array(array), const_cast<void*>(array.data()), span * size_of(dtype),
              std::make_shared<const AnyArray>(array)});
  return {std::move(storage), dtype, std::move(shape), std::move(strides)};
}

template <class... Framework>
nb::ndarray<Framework...> as_array(const Tensor& tensor) {
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto [device_type, device_id] = dlpack_device(tensor);
  return {tensor.data(),
          shape.size(),
          shape.data(),
          nb::cast(tensor),
          tensor.strides().data(),
          dlpack_dtype(tensor.dtype()),
          device_type,
          device_id};
}

Tensor on_device(const Tensor& tensor, const std::string& device) {
  const WithoutGil unlocked;
  return tensor.to(Device::open(device));
}

/// The same tensor, once any started call has written it. Such calls write only row-major tensors.
Tensor finished(const Tensor& tensor) {
  const WithoutGil unlocked;
  return tensor.is_contiguous() ? tensor.to(tensor.device()) : tensor;
}

nb::ndarray<nb::numpy> as_numpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::BFloat16) fail_unsupported("NumPy has no bfloat16; use torch tensors");
  return as_array<nb::numpy>(tensor.device() == Device::cpu() ? finished(tensor) : on_device(tensor, "cpu"));
}

[[noreturn]] void fail_to_share(const Tensor& tensor, const char* reason) {
  PyErr_Format(nb::module_::import_("ingot._errors").attr("NotShareableError").ptr(),
               "a tensor on %s cannot be shared through DLPack %s", tensor.device().name().c_str(), reason);
  throw nb::python_error();
}

Tensor copy_on(Device device, const Tensor& tensor) {
  const WithoutGil unlocked;
  Tensor copy = Tensor::empty(tensor.dtype(), tensor.shape(), device);
  copy.copy_from(tensor);
  return copy;
}

/// Sets the flag that tells a consumer that it alone has the memory, for which nanobind has no argument.
void mark_as_copied(nb::handle capsule) {
  struct VersionedHeader {
    std::uint32_t major, minor;
    void* context;
    void (*deleter)(void*);
    std::uint64_t flags;
  };
  constexpr const char* kVersioned = "dltensor_versioned";
  constexpr std::uint64_t kIsCopied = 2;
  if (PyCapsule_IsValid(capsule.ptr(), kVersioned) == 0) return;
  static_cast<VersionedHeader*>(PyCapsule_GetPointer(capsule.ptr(), kVersioned))->flags |= kIsCopied;
}

// The tensor is complete when this returns, so the consumer's stream has nothing to wait for.
nb::object as_capsule(const Tensor& tensor, nb::handle /*stream*/, nb::handle max_version,
                      std::optional<DLPackDevice> device, std::optional<bool> copy) {
  const DLPackDevice own = dlpack_device(tensor);
  // A Vulkan or Metal address means nothing to another library. PyTorch does not say when it wants the CPU.
  const bool is_private = own.first == nb::device::vulkan::value || own.first == nb::device::metal::value;
  const DLPackDevice wanted = device.value_or(is_private ? kDLPackHost : own);
  const bool to_host = wanted != own;
  if (wanted.first != nb::device::cpu::value && (to_host || is_private)) {
    fail_to_share(tensor, "on that device; ask for the CPU");
  }
  if (to_host && copy == false) fail_to_share(tensor, "without a copy to the CPU");
  const bool copies = to_host || copy == true;
  const Tensor shared =
      copies ? copy_on(to_host ? Device::cpu() : tensor.device(), tensor) : finished(tensor);
  nb::object capsule =
      nb::cast(as_array<nb::array_api>(shared)).attr("__dlpack__")("max_version"_a = max_version);
  if (copies) mark_as_copied(capsule);
  return capsule;
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor",
                     "A tensor on one of Ingot's devices, which other libraries take by DLPack.")
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", [](const Tensor& tensor) { return nb::tuple(nb::cast(tensor.shape())); })
      .def_prop_ro("device", [](const Tensor& tensor) { return tensor.device().name(); })
      .def("to", on_device, "device"_a)
      .def("numpy", as_numpy)
      .def("__dlpack__", as_capsule, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", dlpack_device)
      .def("__repr__", [](const Tensor& tensor) {
        return fmt::format("<ingot.Tensor {} on {}>", to_string(TensorType{tensor.dtype(), tensor.shape()}),
                           tensor.device().name());
      });
  module.def("view_array", view_array, "array"_a.noconvert());
  module.def("capsule_without_waiting", [](const Tensor& tensor) {
    return nb::cast(as_array<nb::array_api>(tensor)).attr("__dlpack__")();
  });
  module.def("can_open", [](const std::string& device) {
    const WithoutGil unlocked;
    try {
      Device::open(device);
      return true;
    } catch (const Error&) {
      return false;
    }
  });
  module.def("devices", [] {
    std::vector<std::tuple<std::string, bool, nb::str>> devices;
    for (const DeviceInfo& info : Device::list()) {
      // It may quote a path.
      const nb::str description = nb::steal<nb::str>(PyUnicode_DecodeFSDefault(info.description.c_str()));
      devices.emplace_back(info.name, info.available, description);
    }
    return devices;
  });
}

}  // namespace ingot::python
