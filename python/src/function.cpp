// ops::Function, as the exporter builds it and the recovery of an ExportedProgram reads it.
#include "ingot_internal/function.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "dtype_caster.h"
#include "ingot_internal/exporting.h"

namespace ingot::python {
namespace {

using namespace nb::literals;

ops::Argument to_argument(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<nb::bool_>(value)) return {nb::cast<bool>(value)};
  if (nb::isinstance<nb::int_>(value)) return {nb::cast<int64_t>(value)};
  if (nb::isinstance<nb::float_>(value)) return {nb::cast<double>(value)};
  if (nb::isinstance<nb::str>(value)) return {nb::cast<std::string>(value)};
  if (!nb::isinstance<nb::list>(value)) return {nb::cast<ops::VariableId>(value)};
  std::vector<ops::Argument> items;
  for (const nb::handle item : value) items.push_back(to_argument(item));
  return {std::move(items)};
}

std::vector<ops::Argument> to_arguments(const nb::list& values) {
  return std::get<std::vector<ops::Argument>>(to_argument(values).value);
}

struct ArgumentToPython {
  nb::object operator()(std::monostate /*none*/) const { return nb::none(); }
  nb::object operator()(const auto& value) const { return nb::cast(value, nb::rv_policy::copy); }
  nb::object operator()(const std::vector<ops::Argument>& items) const {
    nb::list list;
    for (const ops::Argument& item : items) list.append(std::visit(*this, item.value));
    return list;
  }
};

void construct_call(ops::Call* self, std::string name, std::string overload, const nb::list& arguments,
                    std::vector<ops::VariableId> results, std::vector<ops::Block> blocks,
                    std::string origin) {
  new (self) ops::Call{std::move(name),    std::move(overload), to_arguments(arguments),
                       std::move(results), std::move(blocks),   std::move(origin)};
}

ops::VariableId declare_variable(ops::Function& function, ops::Variable::Kind kind, DType dtype, Shape shape,
                                 bool dynamic, std::string name) {
  function.variables.push_back(
      {.kind = kind, .type = {dtype, std::move(shape)}, .dynamic = dynamic, .name = std::move(name)});
  return {static_cast<std::int32_t>(function.variables.size() - 1)};
}

nb::bytes write_blob(const ops::Function& function, const std::vector<std::string>& keys,
                     std::string_view precision) {
  const std::vector<std::byte> blob = tools::write_blob(function, precision_from_name(precision), keys);
  return nb::bytes(blob.data(), blob.size());
}

nb::bytes write_size_record(const ops::DeclaredSizes& sizes) {
  const std::vector<std::byte> record = tools::write_size_record(sizes);
  return nb::bytes(record.data(), record.size());
}

void bind_sizes(nb::module_& module) {
  using Kind = ops::SizeTerm::Kind;
  using Expressions = std::vector<ops::SizeExpression>;
  nb::enum_<Kind>(module, "TermKind")
      .value("Number", Kind::Number)
      .value("Symbol", Kind::Symbol)
      .value("Add", Kind::Add)
      .value("Subtract", Kind::Subtract)
      .value("Multiply", Kind::Multiply)
      .value("FloorDivide", Kind::FloorDivide)
      .value("Modulo", Kind::Modulo)
      .value("Divide", Kind::Divide)
      .value("Power", Kind::Power)
      .value("Min", Kind::Min)
      .value("Max", Kind::Max)
      .value("Equal", Kind::Equal)
      .value("NotEqual", Kind::NotEqual)
      .value("Less", Kind::Less)
      .value("LessEqual", Kind::LessEqual)
      .value("And", Kind::And)
      .value("Or", Kind::Or)
      .value("Not", Kind::Not)
      .value("Floor", Kind::Floor)
      .value("Ceil", Kind::Ceil)
      .value("Trunc", Kind::Trunc)
      .value("Round", Kind::Round);
  nb::class_<ops::SizeTerm>(module, "SizeTerm")
      .def(nb::init<Kind, std::int32_t, double>(), "kind"_a, "symbol"_a = 0, "number"_a = 0.0);
  nb::class_<ops::Symbol>(module, "Symbol")
      .def(nb::init<std::string, int64_t, int64_t, std::int32_t, std::int32_t, std::int32_t, std::int32_t>());
  nb::class_<ops::InputSizes>(module, "InputSizes").def(nb::init<std::string, Expressions>());
  nb::class_<ops::DeclaredSizes>(module, "DeclaredSizes")
      .def(nb::init<std::vector<ops::Symbol>, std::vector<ops::InputSizes>, Expressions>())
      .def("to_bytes", write_size_record);
  module.attr("most_size_terms") = tools::most_size_terms();
}

}  // namespace

void bind_function(nb::module_& module) {
  bind_sizes(module);
  nb::enum_<ops::Variable::Kind>(module, "Kind")
      .value("Tensor", ops::Variable::Kind::Tensor)
      .value("Int", ops::Variable::Kind::Int)
      .value("Double", ops::Variable::Kind::Double)
      .value("Bool", ops::Variable::Kind::Bool);

  nb::class_<ops::VariableId>(module, "VariableId").def_ro("index", &ops::VariableId::index);

  nb::class_<ops::Variable>(module, "Variable")
      .def_ro("kind", &ops::Variable::kind)
      .def_prop_ro("dtype", [](const ops::Variable& self) { return self.type.dtype; })
      .def_prop_ro("shape", [](const ops::Variable& self) { return self.type.shape; })
      .def_ro("dynamic", &ops::Variable::dynamic)
      .def_ro("name", &ops::Variable::name);

  nb::class_<ops::Call>(module, "Call")
      .def("__init__", construct_call, "name"_a, "overload"_a, "arguments"_a, "results"_a,
           "blocks"_a = nb::tuple(), "origin"_a = "")
      .def_ro("name", &ops::Call::name)
      .def_ro("overload", &ops::Call::overload)
      .def_prop_ro("arguments", [](const ops::Call& self) { return ArgumentToPython()(self.arguments); })
      .def_ro("results", &ops::Call::results)
      .def_ro("blocks", &ops::Call::blocks);

  nb::class_<ops::Function>(module, "Function")
      .def(nb::init<>())
      .def("add_variable", declare_variable)
      .def("share_state", [](ops::Function& self, ops::VariableId state,
                             std::string key) { self.variables.at(state.index).shared_as = std::move(key); })
      .def("set_bounds",
           [](ops::Function& self, std::size_t variable, Shape bounds) {
             self.variables.at(variable).type.shape = std::move(bounds);
             self.variables.at(variable).dynamic = true;
           })
      .def("set_weight",
           [](ops::Function& self, ops::VariableId variable, const Tensor& value) {
             tools::set_stored_value(self.variables.at(variable.index), value);
           })
      .def("copy", [](const ops::Function& self) { return self; })
      .def("mark_packed", [](ops::Function& self,
                             ops::VariableId weight) { self.variables.at(weight.index).is_packed = true; })
      .def_ro("variables", &ops::Function::variables)
      .def_rw("inputs", &ops::Function::inputs)
      .def_rw("states", &ops::Function::states)
      .def_rw("sizes", &ops::Function::sizes)
      .def_rw("body", &ops::Function::body)
      .def_prop_rw(
          "outputs", [](const ops::Function& self) { return ArgumentToPython()(self.outputs); },
          [](ops::Function& self, const nb::list& values) { self.outputs = to_arguments(values); })
      .def("why_unsupported", ops::why_unsupported)
      .def("to_blob", write_blob);

  module.def("is_computable", [](std::string_view name) {
    const std::optional<DType> dtype = dtype_from_name(name);
    return dtype && is_computable(*dtype);
  });
  module.def("digest", [](const nb::bytes& bytes) {
    return tools::content_key({static_cast<const std::byte*>(bytes.data()), bytes.size()});
  });
}

}  // namespace ingot::python
