// Checkpoints. A tree crosses as a list: plain values as themselves, the rest as tuples that start with their
// kind.
#include "ingot/checkpoint.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "bindings.h"
#include "dtype_caster.h"
#include "gil.h"
#include "ingot_internal/errors.h"

/// In Python a ValueId is an index.
template <>
struct nanobind::detail::type_caster<ingot::checkpoint::ValueId> {
  NB_TYPE_CASTER(ingot::checkpoint::ValueId, const_name("int"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    uint32_t index = 0;
    const bool is_index = try_cast(source, index);
    value = static_cast<Value>(index);
    return is_index;
  }

  static handle from_cpp(Value id, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyLong_FromUnsignedLong(static_cast<uint32_t>(id));
  }
};

namespace ingot::python {
namespace {

using checkpoint::Entries;
using checkpoint::File;
using checkpoint::TensorValue;
using checkpoint::ValueId;

constexpr std::array<std::string_view, 4> kSequenceKinds = {"list", "tuple", "set", "frozenset"};

/// Pickles hold lone surrogates too.
nb::object pickled_text(const std::string& text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogatepass");
  if (decoded != nullptr) return nb::steal(decoded);
  PyErr_Clear();
  fail("the checkpoint is damaged: it holds text that is not UTF-8");
}

std::string string_of_bytes(nb::handle value) {
  const auto bytes = nb::cast<nb::bytes>(value);
  return {bytes.c_str(), bytes.size()};
}

struct ValueToPython {
  nb::object operator()(std::monostate /*none*/) const { return nb::none(); }
  nb::object operator()(const auto& value) const { return nb::cast(value, nb::rv_policy::copy); }
  nb::object operator()(const std::string& text) const { return pickled_text(text); }
  nb::object operator()(const checkpoint::Bytes& bytes) const {
    return nb::bytes(bytes.content.data(), bytes.content.size());
  }
  nb::object operator()(const checkpoint::BigInt& number) const {
    return nb::make_tuple("int", nb::bytes(number.bytes.data(), number.bytes.size()));
  }
  nb::object operator()(const checkpoint::Global& global) const {
    return nb::make_tuple("global", pickled_text(global.module), pickled_text(global.name));
  }
  nb::object operator()(const checkpoint::Sequence& sequence) const {
    return nb::make_tuple(kSequenceKinds.at(static_cast<std::size_t>(sequence.kind)), sequence.items);
  }
  nb::object operator()(const checkpoint::Dict& dict) const {
    return nb::make_tuple("dict", dict.entries, dict.ordered, dict.attributes);
  }
  nb::object operator()(const checkpoint::Object& object) const {
    return nb::make_tuple("object", object.callable, object.arguments, object.uses_new, object.state,
                          object.items, object.entries);
  }
};

checkpoint::Value compound_from_python(const nb::tuple& parts) {
  using Ids = std::vector<ValueId>;
  using MaybeId = std::optional<ValueId>;
  const auto kind = nb::cast<std::string_view>(parts[0]);
  if (kind == "int") return checkpoint::BigInt{string_of_bytes(parts[1])};
  if (kind == "global")
    return checkpoint::Global{nb::cast<std::string>(parts[1]), nb::cast<std::string>(parts[2])};
  if (kind == "dict") {
    return checkpoint::Dict{nb::cast<Entries>(parts[1]), nb::cast<bool>(parts[2]),
                            nb::cast<MaybeId>(parts[3])};
  }
  if (kind == "object") {
    return checkpoint::Object{nb::cast<ValueId>(parts[1]), nb::cast<ValueId>(parts[2]),
                              nb::cast<bool>(parts[3]),    nb::cast<MaybeId>(parts[4]),
                              nb::cast<Ids>(parts[5]),     nb::cast<Entries>(parts[6])};
  }
  const auto position =
      std::find(kSequenceKinds.begin(), kSequenceKinds.end(), kind) - kSequenceKinds.begin();
  return checkpoint::Sequence{static_cast<checkpoint::Sequence::Kind>(position), nb::cast<Ids>(parts[1])};
}

checkpoint::Value value_from_python(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::str>(value)) return string_of_bytes(value.attr("encode")("utf-8", "surrogatepass"));
  if (nb::isinstance<nb::bytes>(value)) return checkpoint::Bytes{string_of_bytes(value)};
  if (nb::isinstance<nb::tuple>(value)) return compound_from_python(nb::borrow<nb::tuple>(value));
  return nb::cast<const TensorValue&>(value);
}

checkpoint::LoadOptions checkpoint_options(nb::handle choose, bool mmap, bool verify) {
  return {checkpoint::MapLocation(
              [choose](const std::string& tag) { return Device::open(call_with_gil(choose, tag)); }),
          mmap, verify};
}

nb::tuple load_checkpoint(const File& file, nb::handle choose, bool mmap, bool verify) {
  const checkpoint::Tree tree = [&] {
    const WithoutGil unlocked;
    return file.load(checkpoint_options(choose, mmap, verify));
  }();
  nb::list values;
  for (const checkpoint::Value& value : tree.values) values.append(std::visit(ValueToPython(), value));
  return nb::make_tuple(values, tree.root);
}

std::vector<std::string> save_checkpoint(const nb::list& values, ValueId root, const Path& path) {
  checkpoint::Tree tree = {.root = root};
  for (const nb::handle value : values) tree.add(value_from_python(value));
  const WithoutGil unlocked;
  return checkpoint::save(tree, path);
}

void bind_tensor_value(nb::module_& module) {
  nb::enum_<TensorValue::Kind>(module, "TensorKind")
      .value("Tensor", TensorValue::Kind::Tensor)
      .value("Parameter", TensorValue::Kind::Parameter)
      .value("Storage", TensorValue::Kind::Storage);

  nb::class_<TensorValue>(module, "TensorValue")
      .def("__init__", [](TensorValue* self, const Tensor& tensor) { new (self) TensorValue{tensor}; })
      .def_prop_ro("tensor", [](const TensorValue& self) { return self.tensor; })
      .def_prop_ro("strides", [](const TensorValue& self) { return self.tensor.strides(); })
      .def_prop_ro("offset", [](const TensorValue& self) { return self.tensor.offset(); })
      .def_prop_ro(
          "storage_id",
          [](const TensorValue& self) { return reinterpret_cast<uintptr_t>(self.tensor.storage().get()); })
      .def_prop_ro("storage",
                   [](const TensorValue& self) {
                     const auto& storage = self.tensor.storage();
                     return Tensor(storage, DType::UInt8, {static_cast<int64_t>(storage->size)}, {1});
                   })
      .def_ro("location", &TensorValue::location)
      .def_rw("kind", &TensorValue::kind)
      .def_rw("requires_grad", &TensorValue::requires_grad)
      .def_rw("negated", &TensorValue::negated)
      .def_rw("conjugated", &TensorValue::conjugated)
      .def_rw("subclass", &TensorValue::subclass)
      .def_rw("attributes", &TensorValue::attributes)
      .def_rw("quantizer", &TensorValue::quantizer);

  module.def("view_storage",
             [](const Tensor& bytes, DType dtype, Shape shape, Shape strides, int64_t offset) {
               return Tensor(bytes.storage(), dtype, std::move(shape), std::move(strides), offset);
             });
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  using Unlocked = nb::call_guard<WithoutGil>;
  bind_tensor_value(module);
  nb::class_<File>(module, "Checkpoint")
      .def_static(
          "open", [](const Path& path) { return File::open(path); }, Unlocked())
      .def_prop_ro("format", &File::format)
      .def("tensors",
           [](const File& file) {
             nb::list rows;
             for (const checkpoint::TensorInfo& info : file.tensors()) {
               rows.append(nb::make_tuple(pickled_text(info.name), info.dtype, info.shape,
                                          pickled_text(info.location)));
             }
             return rows;
           })
      .def("load", load_checkpoint)
      .def(
          "load_tensor",
          [](const File& file, const std::string& name, nb::handle choose, bool mmap, bool verify) {
            return file.load_tensor(name, checkpoint_options(choose, mmap, verify));
          },
          Unlocked());
  module.def("save_checkpoint", save_checkpoint);
}

}  // namespace ingot::python
