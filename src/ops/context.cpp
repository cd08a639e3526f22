#include "ops/context.h"

#include "ops/environment.h"

namespace ingot::ops {
namespace {

VariableId variable_argument(const Call& call, int position) {
  const auto* id =
      position < call.arguments.size() ? std::get_if<VariableId>(&call.arguments[position].value) : nullptr;
  if (id == nullptr) fail("argument {} must be a tensor", position + 1);
  return *id;
}

/// An in-place call need not list a result: its first argument is one.
VariableId result_variable(const Call& call, int result) {
  if (result < call.results.size()) return call.results[result];
  if (result > 0 || !call.name.ends_with('_')) fail("result {} is missing", result + 1);
  return variable_argument(call, 0);
}

std::vector<Value> guarded(std::vector<Value> indices, std::optional<Value> predicate) {
  for (Value& index : indices) {
    const bool is_trivial = index.node().is<ir::op::Iota>() || uniform_value(index) == Scalar(0);
    if (predicate && !is_trivial) index = where(*predicate, index, 0);
  }
  return indices;
}

}  // namespace

ir::Graph& Context::graph() const { return environment_.graph(); }

std::size_t Context::result_count() const { return call_.results.size(); }

TensorType Context::declared(int result) const {
  const TensorType type = environment_.declared_type(result_variable(call_, result));
  return {part_dtype(type.dtype), type.shape};
}

std::optional<Shape> Context::fixed_shape() const {
  if (environment_.declaration(result_variable(call_, 0)).dynamic) return std::nullopt;
  return declared().shape;
}

DType Context::common_dtype(std::initializer_list<Operand> operands) const {
  const DType promoted = promote(operands);
  const DType result = result_dtype();
  return category_of(promoted) == category_of(result) ? promote(promoted, result) : result;
}

DType Context::float_dtype(std::initializer_list<Operand> operands) const {
  const DType dtype = common_dtype(operands);
  return is_float(dtype) ? dtype : DType::Float32;
}

Scalar Context::known(Value number) const { return environment_.known(number); }

Size Context::known_size(Value number) const { return environment_.known_size(number); }

Value Context::random_key() const { return environment_.random_key(); }

Value Context::gather(Value data, std::vector<Value> indices) const {
  return ir::gather(data, guarded(std::move(indices), environment_.predicate()));
}

Value Context::scatter(Value base, Value updates, std::vector<Value> indices,
                       std::optional<ReduceOp> combine) const {
  if (base.dtype() == DType::Bool && combine == ReduceOp::Sum) combine = ReduceOp::Max;
  if (base.dtype() == DType::Bool && combine == ReduceOp::Product) combine = ReduceOp::Min;
  return ir::scatter(base, cast(updates, base.dtype()), guarded(std::move(indices), environment_.predicate()),
                     combine);
}

void Context::overwrite(int argument, Value value) const {
  environment_.assign(variable_argument(call_, argument), value);
}

const Argument& Context::next_argument() {
  static const Argument none;
  return ++arguments_read_ <= call_.arguments.size() ? call_.arguments[arguments_read_ - 1] : none;
}

void Context::finish_reading() {
  reading_ = false;
  if (arguments_read_ < call_.arguments.size()) {
    fail_unsupported("Ingot knows this operator with {} arguments, not {}", arguments_read_,
                     call_.arguments.size());
  }
}

std::string Context::reading_position() const {
  return reading_ && arguments_read_ > 0 ? fmt::format("argument {}: ", arguments_read_) : "";
}

bool Context::is_none(const Argument& argument) {
  return std::holds_alternative<std::monostate>(argument.value);
}

std::vector<const Argument*> Context::items_of(const Argument& argument) {
  if (is_none(argument)) fail("expected a list");
  const auto* list = std::get_if<std::vector<Argument>>(&argument.value);
  if (list == nullptr) return {&argument};
  std::vector<const Argument*> items;
  for (const Argument& item : *list) items.push_back(&item);
  return items;
}

bool Context::is_complex_variable(const Argument& argument) const {
  const auto* id = std::get_if<VariableId>(&argument.value);
  return id != nullptr && is_complex(environment_.declared_type(*id).dtype);
}

bool Context::reads_imaginary_data() const {
  return part_ && part_->is_imaginary && arguments_read_ <= 32 &&
         (part_->data_arguments >> (arguments_read_ - 1) & 1) != 0;
}

void Context::read(const Argument& argument, Operand& value) const {
  value = environment_.read(argument);
  if (is_complex_variable(argument)) {
    if (!part_) fail_unsupported("Ingot cannot take a complex tensor here");
    const Complex whole = Complex::from_parts(value.value);
    value.value = part_->is_imaginary ? whole.imaginary : whole.real;
  } else if (!is_computable(value.value.dtype())) {
    fail_unsupported("Ingot can store {} but not compute with it", name_of(value.value.dtype()));
  } else if (reads_imaginary_data()) {
    value.value = full_like(value.value, 0);
  }
}

void Context::read(const Argument& argument, Complex& value) const {
  if (is_complex_variable(argument)) {
    value = Complex::from_parts(environment_.read(argument).value);
  } else {
    read(argument, value.real);
    value.imaginary = full_like(value.real, 0);
  }
}

void Context::read(const Argument& argument, Value& value) const {
  Operand operand;
  read(argument, operand);
  value = operand.value;
}

void Context::read(const Argument& argument, Scalar& value) const {
  if (part_ && is_complex_variable(argument)) {
    Operand part;
    read(argument, part);
    value = known(part.value);
  } else if (reads_imaginary_data()) {
    value = 0;
  } else if (const auto* integer = std::get_if<int64_t>(&argument.value)) {
    value = *integer;
  } else {
    value = known(environment_.read(argument).value);
  }
}

void Context::read(const Argument& argument, Size& value) const {
  const auto* integer = std::get_if<int64_t>(&argument.value);
  value = integer != nullptr ? Size(*integer) : known_size(environment_.read(argument).value);
}

void Context::read(const Argument& argument, int64_t& value) const {
  Size size;
  read(argument, size);
  value = size;
}

void Context::read(const Argument& argument, double& value) const {
  Scalar number;
  read(argument, number);
  value = number.to_double();
}

void Context::read(const Argument& argument, bool& value) const {
  Scalar number;
  read(argument, number);
  value = number.to_bool();
}

void Context::read(const Argument& argument, DType& value) const {
  int64_t code = 0;
  read(argument, code);
  const auto dtype = dtype_from_code(code);
  if (!dtype) fail("{} is not the code of a dtype", code);
  value = *dtype;
}

void Context::read(const Argument& argument, std::string_view& value) {
  const auto* text = std::get_if<std::string>(&argument.value);
  if (text == nullptr) fail("expected a string");
  value = *text;
}

void Context::read(const Argument& /*argument*/, UnusedRest& /*value*/) {
  arguments_read_ = call_.arguments.size();
}

}  // namespace ingot::ops
