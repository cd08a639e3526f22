#include "formats/pte/variables.h"

#include <algorithm>

namespace ingot::formats::pte {
namespace {

ops::Variable variable_for(const Value& value) {
  using Kind = ops::Variable::Kind;
  if (const auto* tensor = std::get_if<TensorValue>(&value)) {
    return {.type = tensor->type, .dynamic = tensor->dynamic, .name = tensor->name};
  }
  if (std::holds_alternative<int64_t>(value)) return {.kind = Kind::Int, .type = {DType::Int64, {}}};
  if (std::holds_alternative<double>(value)) return {.kind = Kind::Double, .type = {DType::Float64, {}}};
  if (std::holds_alternative<bool>(value)) return {.kind = Kind::Bool, .type = {DType::Bool, {}}};
  fail("a value that is neither a tensor nor a number is assigned: the file is damaged");
}

template <class T>
ops::Argument literal_list(const std::vector<T>& values, Allowance& allowance) {
  allowance.spend(values.size() * sizeof(ops::Argument));
  std::vector<ops::Argument> items(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) items[i].value = static_cast<T>(values[i]);
  return {std::move(items)};
}

/// An empty tensor shares its offset with whatever comes next.
std::optional<Place> occupied_place(const TensorValue* tensor) {
  return tensor != nullptr && tensor->type.element_count() > 0 ? tensor->place : std::nullopt;
}

bool has_stored_value(const TensorValue& tensor) { return tensor.external || tensor.data_index > 0; }

}  // namespace

Variables::Variables(const File& file, const NamedWeights& weights, const Listing& listing,
                     ops::Function& function, Allowance& allowance)
    : file_(file),
      weights_(weights),
      listing_(listing),
      function_(function),
      allowance_(allowance),
      variables_(listing.values.size()),
      assigned_(listing.values.size()) {
  for (const Value& value : listing.values) {
    const auto* tensor = std::get_if<TensorValue>(&value);
    if (tensor != nullptr && !tensor->name.empty()) named_.emplace(tensor->name, tensor);
  }
}

void Variables::declare_shared_states(ops::Block& block) {
  const std::optional<std::uint32_t> arena = file_.shared_arena();
  if (!arena) return;
  std::map<Place, int64_t> first_at;
  for (int64_t index = 0; index < static_cast<int64_t>(listing_.values.size()); ++index) {
    const TensorValue* tensor = listing_.tensor(index);
    const std::optional<Place> place = occupied_place(tensor);
    if (!place || place->first != *arena) continue;
    const TensorType& first = listing_.tensor(first_at.try_emplace(*place, index).first->second)->type;
    const bool is_input =
        std::find(listing_.inputs.begin(), listing_.inputs.end(), index) != listing_.inputs.end();
    // A memory plan of the user's own may keep activations there instead.
    if (is_input || tensor->dynamic || tensor->type.dtype != first.dtype ||
        tensor->type.element_count() != first.element_count())
      return;
  }
  for (const auto& [place, index] : first_at) {
    const TensorValue& tensor = *listing_.tensor(index);
    const ops::VariableId state = read_tensor(index, tensor, block);
    function_.variables[state.index].shared_as =
        fmt::format("{} at {}", to_string(tensor.type), place.second);
  }
}

ops::VariableId Variables::target(int64_t index) {
  std::optional<ops::VariableId>& variable = checked_at(variables_, index, "value");
  if (!variable) variable = add_variable(function_, variable_for(listing_.value(index)));
  return *variable;
}

void Variables::written(int64_t index, ops::Block& block) {
  const std::optional<Place> place = occupied_place(listing_.tensor(index));
  assigned_[index] = true;
  if (!place) return;
  last_written_[*place] = index;
  const auto state = states_.find(*place);
  if (state != states_.end() && state->second != index) append_view(index, state->second, block);
}

bool Variables::holds_value(int64_t index) const {
  const TensorValue* tensor = listing_.tensor(index);
  if (tensor == nullptr || assigned_[index] || has_stored_value(*tensor)) return true;
  return tensor->place && states_.contains(*tensor->place);
}

void Variables::append_view(int64_t source, int64_t view, ops::Block& block) {
  const TensorType& from = listing_.tensor(source)->type;
  const TensorType& to = listing_.tensor(view)->type;
  if (from.dtype != to.dtype || from.element_count() < to.element_count()) {
    fail("value {} ({}) is read where value {} ({}) was written: the file is damaged", view, to_string(to),
         source, to_string(from));
  }
  allowance_.spend(sizeof(ops::Call) + to.shape.size() * sizeof(ops::Argument));
  block.push_back(make_call("aten::view_copy", {{target(source)}, list_argument(to.shape)}, {target(view)}));
}

std::shared_ptr<const ir::Weight> Variables::weight_of(const TensorValue& tensor) {
  if (!tensor.name.empty()) {
    if (auto given = weights_.given(tensor.name, tensor.type, named_.at(tensor.name)->type.shape)) {
      return given;
    }
  }
  if (tensor.type.element_count() == 0) return ir::Weight::own(tensor.type, {});
  if (tensor.external) return weights_.stored(tensor.name, tensor.name, tensor.type, tensor.dim_order);
  if (tensor.data_index == 0) return nullptr;
  return weight_in_order(tensor.type, tensor.dim_order, file_.stored_bytes(tensor));
}

ops::VariableId Variables::read_tensor(int64_t index, const TensorValue& tensor, ops::Block& block) {
  const ops::VariableId variable = target(index);
  const std::optional<Place> place = occupied_place(&tensor);
  if (const auto state = place ? states_.find(*place) : states_.end(); state != states_.end()) {
    if (state->second != index) append_view(state->second, index, block);
    return variable;
  }
  if (assigned_[index]) return variable;
  if (place && !has_stored_value(tensor) && last_written_.contains(*place)) {
    append_view(last_written_[*place], index, block);
    return variable;
  }

  function_.variables[variable.index].weight = weight_of(tensor);
  assigned_[index] = true;
  const bool is_constant = !place && (has_stored_value(tensor) || tensor.type.element_count() == 0);
  if (is_constant) return variable;
  if (!place && tensor.name.empty())
    fail("value {} is read before it is written: the file is damaged", index);
  function_.states.push_back(variable);
  if (place) states_[*place] = index;
  return variable;
}

ops::Argument Variables::read_item(int64_t index, ops::Block& block) {
  const Value& value = listing_.value(index);
  if (const auto* tensor = std::get_if<TensorValue>(&value)) return {read_tensor(index, *tensor, block)};
  if (const std::optional<ops::VariableId> variable = variables_[index]) return {*variable};
  if (const auto* number = std::get_if<int64_t>(&value)) return {*number};
  if (const auto* number = std::get_if<double>(&value)) return {*number};
  if (const auto* flag = std::get_if<bool>(&value)) return {*flag};
  if (const auto* text = std::get_if<std::string>(&value)) {
    allowance_.spend(text->size());
    return {*text};
  }
  if (std::holds_alternative<std::monostate>(value)) return {};
  fail("value {} is a list inside a list: the file is damaged", index);
}

ops::Argument Variables::read(int64_t index, ops::Block& block) {
  const Value& value = listing_.value(index);
  if (const auto* numbers = std::get_if<std::vector<double>>(&value))
    return literal_list(*numbers, allowance_);
  if (const auto* flags = std::get_if<std::vector<bool>>(&value)) return literal_list(*flags, allowance_);
  const auto* list = std::get_if<ValueList>(&value);
  if (list == nullptr) return read_item(index, block);
  allowance_.spend(list->items.size() * sizeof(ops::Argument));
  std::vector<ops::Argument> items;
  items.reserve(list->items.size());
  for (const int64_t item : list->items)
    items.push_back(item == -1 ? ops::Argument{} : read_item(item, block));
  return {std::move(items)};
}

}  // namespace ingot::formats::pte
