#include "formats/xnnpack/builder.h"

#include <algorithm>
#include <limits>

#include "ops/lower.h"

namespace ingot::formats::xnnpack {

ops::VariableId Builder::add(ops::Variable variable) {
  allowance_.spend(sizeof variable);
  graph_.keys.emplace_back();
  return add_variable(function(), std::move(variable));
}

ops::VariableId Builder::constant(const TensorType& type, const StoredData& data) {
  const bool is_possible = data.size <= std::numeric_limits<int64_t>::max();
  if (data.size < type.byte_count() || !is_possible)
    fail("a constant is {} but has {} bytes: the file is damaged", to_string(type), data.size);
  if (type.element_count() == 0) return add({.type = type, .weight = ir::Weight::own(type, {})});
  if (data.key.empty())
    return add({.type = type, .weight = ir::Weight::view(type, data.bytes.data(), owner_)});

  // A weight that viewed a larger tensor is stored with all of it.
  const bool is_whole = data.size == type.byte_count();
  const auto count = static_cast<int64_t>(data.size / size_of(type.dtype));
  ops::Variable variable{.type = is_whole ? type : checked_type(static_cast<int>(type.dtype), {count})};
  variable.weight = find_weight_(data.key, variable);
  const ops::VariableId stored = add(std::move(variable));
  allowance_.spend(data.key.size());
  graph_.keys.back() = data.key;
  return is_whole ? stored : reshaped(sliced(stored, 0, 0, type.element_count()), type.shape);
}

bool Builder::is_dynamic(const Arguments& arguments) const {
  return std::any_of(arguments.begin(), arguments.end(), [&](const ops::Argument& argument) {
    if (const auto* list = std::get_if<Arguments>(&argument.value)) return is_dynamic(*list);
    const auto* id = std::get_if<ops::VariableId>(&argument.value);
    return id != nullptr && graph_.routine.function.variables[id->index].dynamic;
  });
}

std::vector<ops::VariableId> Builder::call(std::string_view name, Arguments arguments,
                                           const std::vector<DType>& results) {
  const bool dynamic = is_dynamic(arguments);
  ops::Call made = make_call(name, std::move(arguments), {});
  for (const DType dtype : results) made.results.push_back(add({.type = {dtype, {}}, .dynamic = true}));
  const std::vector<Shape> shapes = ops::result_shapes(function(), made);
  for (std::size_t i = 0; i < results.size(); ++i) {
    function().variables[made.results[i].index] = {
        .type = checked_type(static_cast<int>(results[i]), shapes[i]), .dynamic = dynamic};
  }
  return function().body.emplace_back(std::move(made)).results;
}

ops::VariableId Builder::apply(std::string_view name, ops::VariableId first, Arguments others) {
  others.insert(others.begin(), {first});
  return call(name, std::move(others), {type(first).dtype}).front();
}

ops::VariableId Builder::converted(ops::VariableId x, DType dtype) {
  if (type(x).dtype == dtype) return x;
  const ops::VariableId result = add({.type = {dtype, type(x).shape}, .dynamic = is_dynamic({{x}})});
  function().body.push_back(make_call("ingot::assign", {{x}}, {result}));
  return result;
}

ops::VariableId Builder::permuted(ops::VariableId x, const Shape& order) {
  return apply("aten::permute_copy", x, {list_argument(order)});
}

ops::VariableId Builder::reshaped(ops::VariableId x, const Shape& shape) {
  return apply("aten::view_copy", x, {list_argument(shape)});
}

ops::VariableId Builder::sliced(ops::VariableId x, int dim, int64_t start, int64_t count) {
  return apply("aten::slice_copy.Tensor", x, {{int64_t{dim}}, {start}, {start + count}, {int64_t{1}}});
}

}  // namespace ingot::formats::xnnpack
