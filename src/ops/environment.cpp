#include "ops/environment.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/fail.h"
#include "ops/complex.h"
#include "ops/dims.h"
#include "ops/host_numbers.h"

namespace ingot::ops {

namespace {

/// The type that a value of this one has in the graph.
TensorType held_type(TensorType type) {
  if (is_complex(type.dtype)) type.shape.push_back(2);
  return {part_dtype(type.dtype), type.shape};
}

Value held_constant(ir::Graph& graph, const std::shared_ptr<const ir::Weight>& weight) {
  if (!is_complex(weight->type.dtype)) return constant(graph, weight);
  if (weight->recipe) fail_unsupported("a complex constant must be stored in row-major order");
  return constant(graph, ir::Weight::view(held_type(weight->type), weight->bytes, weight));
}

/// Does not multiply the extents, since bounds may be of any size.
bool is_single(const Variable& variable) {
  return std::all_of(variable.type.shape.begin(), variable.type.shape.end(),
                     [](int64_t extent) { return extent == 1; });
}

}  // namespace

void check_shape(const Variable& variable, const Sizes& shape) {
  const Shape& declared = variable.type.shape;
  if (!variable.dynamic) {
    if (shape != declared)
      fail("shape {} differs from the declared {}", to_string(shape), to_string(declared));
  } else if (!std::equal(shape.begin(), shape.end(), declared.begin(), declared.end(), std::less_equal{})) {
    fail("shape {} is not within the declared bound {}", to_string(shape), to_string(declared));
  }
}

Environment::Environment(const Function& function, Probe probe, bool standalone)
    : function_(function), probe_(std::move(probe)), standalone_(standalone) {}

const Variable& Environment::declaration(VariableId id) const {
  if (id.index < 0 || id.index >= function_.variables.size()) fail("there is no value {}", id.index);
  return function_.variables[id.index];
}

TensorType Environment::declared_type(VariableId id) const {
  switch (declaration(id).kind) {
    case Variable::Kind::Int: return {DType::Int64, {}};
    case Variable::Kind::Double: return {DType::Float64, {}};
    case Variable::Kind::Bool: return {DType::Bool, {}};
    default: return declaration(id).type;
  }
}

Operand Environment::read(VariableId id) {
  const Variable& variable = declaration(id);
  const bool is_number = variable.kind != Variable::Kind::Tensor;
  if (const auto entry = values_.find(id.index); entry != values_.end()) return {entry->second, is_number};
  if (variable.weight) return {held_constant(graph_, variable.weight), is_number};
  if (standalone_) return {values_[id.index] = input(graph_, held_type(declared_type(id))), is_number};
  // An empty constant has no bytes for a file to store.
  if (declared_type(id).element_count() == 0) return {full(graph_, held_type(variable.type), 0)};
  fail("value {}{} is read before anything defines it", id.index,
       variable.name.empty() ? "" : " (" + variable.name + ")");
}

Operand Environment::read(const Argument& argument) {
  const auto number = [&](DType dtype, Scalar value) {
    return Operand{full(graph_, {dtype, {}}, value), true};
  };
  if (const auto* id = std::get_if<VariableId>(&argument.value)) return read(*id);
  if (const auto* flag = std::get_if<bool>(&argument.value)) return number(DType::Bool, *flag);
  if (const auto* integer = std::get_if<int64_t>(&argument.value)) return number(DType::Int64, *integer);
  if (const auto* real = std::get_if<double>(&argument.value)) return number(DType::Float64, *real);
  fail("expected a tensor or a number");
}

void Environment::assign(VariableId id, Value value) {
  const Variable& variable = declaration(id);
  if (variable.kind == Variable::Kind::Tensor && is_complex(variable.type.dtype) &&
      !is_complex(value.dtype())) {
    if (value.rank() == 0 || value.size(-1) != 2) fail("{} is not complex", to_string(value.type()));
    if (is_single(variable) && value.element_count() == 2)
      value = reshape(value, held_type(variable.type).shape);
    check_shape(variable, extents(value, 0, value.rank() - 1));
    value = cast(value, part_dtype(variable.type.dtype));
  } else if (variable.kind == Variable::Kind::Tensor) {
    // Operators treat a 0-dim tensor as a vector of one element, and some files store numbers as such
    // vectors.
    if (is_single(variable) && value.element_count() == 1) value = reshape(value, variable.type.shape);
    check_shape(variable, value.shape());
    value = cast(value, variable.type.dtype);
  } else {
    value = cast(reshape(value, {}), number_dtype(value.dtype()));
  }
  if (predicate_) {
    shadowed_.try_emplace(id.index, is_assigned(id) ? std::optional(values_[id.index]) : std::nullopt);
  }
  values_[id.index] = value;
}

Size Environment::known_bits(Value number) {
  if (number.element_count() != 1) fail("expected a number, not {}", to_string(number.type()));
  ++question_.position;
  if (const auto size = uniform_size(number)) return *size;
  if (const auto value = uniform_value(number)) return value->bits();
  if (const auto entry = known_.find(number.id); entry != known_.end()) return entry->second;
  if (const auto value = computed_from_sizes(number)) return known_[number.id] = value->bits();
  if (predicate_ || standalone_) throw NumberNotKnown();
  if (!probe_) fail_unsupported("a shape depends on a value that is known only when the program runs");
  return known_[number.id] = probe_(graph_, number.id, question_);
}

Scalar Environment::known(Value number) {
  const int64_t bits = known_bits(number);
  return is_float(number.dtype()) ? Scalar(std::bit_cast<double>(bits)) : Scalar(bits);
}

Size Environment::known_size(Value number) {
  if (is_float(number.dtype())) fail("expected an integer, not {}", known(number).to_double());
  return known_bits(number);
}

Value Environment::random_key() {
  if (!run_count_) {
    run_count_ = state(graph_, {DType::Int64, {}});
    const ir::NodeId next = (*run_count_ + 1).id;
    graph_.next_states.back() = next;
  }
  // The uses of one run are numbered in the top bits.
  return *run_count_ + (++random_uses_ << 40);
}

Environment::Assignments Environment::try_branch(Value condition, const std::function<void()>& lower) {
  const auto outer_predicate = std::exchange(predicate_, predicate_ ? *predicate_ & condition : condition);
  auto outer_shadowed = std::exchange(shadowed_, {});
  const auto undo = [&] {
    Assignments made;
    for (const auto& [index, before] : shadowed_) {
      made[index] = values_[index];
      values_.erase(index);
      if (before) values_[index] = *before;
    }
    predicate_ = outer_predicate;
    shadowed_ = std::move(outer_shadowed);
    return made;
  };
  try {
    lower();
  } catch (...) {
    undo();
    throw;
  }
  return undo();
}

}  // namespace ingot::ops
