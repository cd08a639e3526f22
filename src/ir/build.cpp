#include "ir/build.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/build_support.h"

namespace ingot::ir {

Value detail::add_node(Op op, const std::vector<Value>& operands, TensorType type) {
  Graph& graph = *operands.front().graph;
  if (type.element_count() == 0) return full(graph, std::move(type), 0);
  std::vector<NodeId> ids;
  ids.reserve(operands.size());
  for (const Value operand : operands) ids.push_back(operand.id);
  return {&graph, graph.add(std::move(op), std::move(ids), std::move(type))};
}

void detail::check_dim(Value x, int dim) {
  if (dim < 0 || dim >= x.rank()) fail("{} has no dim {}", to_string(x.type()), dim);
}

void detail::check_size(const char* what, int64_t value, int64_t lowest) {
  if (value < lowest || value > int64_t{1} << 48) fail("{} is not a valid {}", value, what);
}

Shape detail::common_shape(const std::vector<Value>& values) {
  Shape shape;
  for (const Value value : values) shape = broadcast_shapes(shape, value.node().type.shape);
  return shape;
}

int64_t Value::size(int dim) const {
  if (dim < -rank() || dim >= rank()) fail("{} has no dim {}", to_string(type()), dim);
  return node().type.shape[dim < 0 ? dim + rank() : dim];
}

Value input(Graph& graph, TensorType type) {
  const NodeId id = graph.add(op::Input{static_cast<int>(graph.inputs.size())}, {}, type);
  graph.inputs.push_back(std::move(type));
  return {&graph, id};
}

Value state(Graph& graph, TensorType type) {
  const NodeId id = graph.add(op::State{static_cast<int>(graph.states.size())}, {}, type);
  graph.states.push_back(std::move(type));
  graph.next_states.push_back(id);
  return {&graph, id};
}

Value constant(Graph& graph, std::shared_ptr<const Weight> weight) {
  TensorType type = weight->type;
  if (is_computable(type.dtype)) {
    if (type.element_count() == 0) return full(graph, type, 0);
    if (type.element_count() == 1 && weight->bytes != nullptr) {
      return full(graph, type, Scalar::load(type.dtype, weight->bytes));
    }
  }
  return {&graph, graph.add(op::Constant{std::move(weight)}, {}, std::move(type))};
}

Value full(Graph& graph, TensorType type, Scalar value) {
  if (type.element_count() == 0) value = 0;
  value = value.cast(is_half(type.dtype) ? DType::Float32 : type.dtype);
  return {&graph, graph.add(op::Full{value}, {}, std::move(type))};
}

Value full_like(Value like, Scalar value) { return full(*like.graph, like.type(), value); }

Value iota(Graph& graph, Shape shape, int dim) {
  if (dim < 0 || dim >= shape.size()) fail("shape {} has no dim {}", ingot::to_string(shape), dim);
  TensorType type{DType::Int64, std::move(shape)};
  if (type.shape[dim] == 1 || type.element_count() == 0) return full(graph, std::move(type), 0);
  return {&graph, graph.add(op::Iota{dim}, {}, std::move(type))};
}

Value apply(ElementOp op, std::vector<Value> operands) {
  if (operands.size() != arity(op)) fail("{} takes {} operands", name_of(op), arity(op));
  const DType dtype = operands.back().dtype();
  if (!accepts(op, dtype)) fail("{} is not defined for {}", name_of(op), name_of(dtype));
  const Shape shape = detail::common_shape(operands);
  std::vector<Scalar> uniform;
  for (std::size_t position = 0; position < operands.size(); ++position) {
    Value& operand = operands[position];
    const DType expected = op == ElementOp::Select && position == 0 ? DType::Bool : dtype;
    if (operand.dtype() != expected) {
      fail("{} got {} where it needs {}", name_of(op), name_of(operand.dtype()), name_of(expected));
    }
    operand = expand(operand, shape);
    if (const auto value = uniform_value(operand)) uniform.push_back(*value);
  }
  TensorType type{is_comparison(op) ? DType::Bool : dtype, shape};
  if (uniform.size() == operands.size()) return full(*operands[0].graph, type, evaluate(op, dtype, uniform));
  if (op == ElementOp::Select) {
    if (const auto condition = uniform_value(operands[0])) return operands[condition->to_bool() ? 1 : 2];
    if (operands[1] == operands[2]) return operands[1];
  }
  return detail::add_node(op::Elementwise{op}, operands, std::move(type));
}

Value cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (!is_computable(x.dtype()) || !is_computable(dtype)) {
    fail_unsupported("Ingot cannot convert {} to {}", name_of(x.dtype()), name_of(dtype));
  }
  if (const auto value = uniform_value(x)) {
    return full(*x.graph, {dtype, x.shape()}, value->cast(x.dtype()).cast(dtype));
  }
  // A detour through float64 changes no float, and some devices cannot take it.
  if (x.dtype() == DType::Float64 && x.node().is<op::Cast>() && is_float(x.operand(0).dtype())) {
    return cast(x.operand(0), dtype);
  }
  return detail::add_node(op::Cast{}, {x}, {dtype, x.shape()});
}

Shape broadcast_shapes(const Shape& first, const Shape& second) {
  Shape result = first.size() >= second.size() ? first : second;
  const Shape& shorter = first.size() >= second.size() ? second : first;
  for (std::size_t dim = 0; dim < shorter.size(); ++dim) {
    int64_t& extent = result[result.size() - shorter.size() + dim];
    if (extent == 1) {
      extent = shorter[dim];
    } else if (shorter[dim] != 1 && shorter[dim] != extent) {
      fail("shapes {} and {} do not broadcast", ingot::to_string(first), ingot::to_string(second));
    }
  }
  return result;
}

std::optional<Scalar> uniform_value(Value x) {
  if (const auto* full = x.node().as<op::Full>()) return full->value;
  return std::nullopt;
}

}  // namespace ingot::ir
