#include "ir/build.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "ir/build_support.h"

namespace ingot::ir {
namespace {

/// Arithmetic on sizes gives sizes, and a comparison a guard.
std::optional<Size> fold_sizes(ElementOp op, const std::vector<Value>& operands) {
  const std::optional<Size> a = uniform_size(operands.front());
  const std::optional<Size> b = uniform_size(operands.back());
  if (!a || !b || op == ElementOp::Select) return std::nullopt;
  // Int64 elements wrap, and sizes must not overflow.
  const auto is_within = [](Size size, int64_t limit) {
    return size.lowest() > -limit && size.highest() < limit;
  };
  const bool can_add = is_within(*a, kMaxElements) && is_within(*b, kMaxElements);
  switch (op) {
    case ElementOp::Eq: return *a == *b;
    case ElementOp::Ne: return *a != *b;
    case ElementOp::Lt: return *a < *b;
    case ElementOp::Le: return *a <= *b;
    case ElementOp::Min: return std::min(*a, *b);
    case ElementOp::Max: return std::max(*a, *b);
    default: break;
  }
  if (!can_add) return std::nullopt;
  switch (op) {
    case ElementOp::Neg: return -*a;
    case ElementOp::Abs: return *a < 0 ? -*a : *a;
    case ElementOp::Add: return *a + *b;
    case ElementOp::Sub: return *a - *b;
    case ElementOp::Mul:
      return is_within(*a, 1LL << 31) && is_within(*b, 1LL << 31) ? std::optional(*a * *b) : std::nullopt;
    case ElementOp::Div: return *b != 0 ? std::optional(*a / *b) : std::nullopt;
    case ElementOp::Rem: return *b != 0 ? std::optional(*a % *b) : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace

Value detail::add_node(Op op, const std::vector<Value>& operands, ValueType type) {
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

void detail::check_size(const char* what, Size value, int64_t lowest) {
  if (value < lowest || value > kMaxElements) fail("{} is not a valid {}", value, what);
}

Sizes detail::common_shape(const std::vector<Value>& values) {
  Sizes shape;
  for (const Value value : values) shape = broadcast_shapes(shape, value.node().type.shape);
  return shape;
}

Size Value::size(int dim) const {
  if (dim < -rank() || dim >= rank()) fail("{} has no dim {}", to_string(type()), dim);
  return node().type.shape[dim < 0 ? dim + rank() : dim];
}

Value input(Graph& graph, ValueType type) {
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
  ValueType type = weight->type;
  if (is_computable(type.dtype)) {
    if (type.element_count() == 0) return full(graph, type, 0);
    if (type.element_count() == 1 && weight->bytes != nullptr) {
      return full(graph, type, Scalar::load(type.dtype, weight->bytes));
    }
  }
  return {&graph, graph.add(op::Constant{std::move(weight)}, {}, std::move(type))};
}

Value full(Graph& graph, ValueType type, Scalar value) {
  if (type.element_count() == 0) value = 0;
  value = value.cast(is_half(type.dtype) ? DType::Float32 : type.dtype);
  return {&graph, graph.add(op::Full{value}, {}, std::move(type))};
}

Value full_like(Value like, Scalar value) { return full(*like.graph, like.type(), value); }

Value full_of_size(Graph& graph, ValueType type, Size value) {
  if (value.is_constant() || type.element_count() == 0) return full(graph, std::move(type), value.traced());
  const DType dtype = std::exchange(type.dtype, DType::Int64);
  return cast({&graph, graph.add(op::Extent{value}, {}, std::move(type))}, dtype);
}

Value iota(Graph& graph, Sizes shape, int dim) {
  if (dim < 0 || dim >= shape.size()) fail("shape {} has no dim {}", ingot::to_string(shape), dim);
  ValueType type{DType::Int64, std::move(shape)};
  if (is_same(type.shape[dim], 1) || type.element_count() == 0) return full(graph, std::move(type), 0);
  return {&graph, graph.add(op::Iota{dim}, {}, std::move(type))};
}

Value apply(ElementOp op, std::vector<Value> operands) {
  if (operands.size() != arity(op)) fail("{} takes {} operands", name_of(op), arity(op));
  const DType dtype = operands.back().dtype();
  if (!accepts(op, dtype)) fail("{} is not defined for {}", name_of(op), name_of(dtype));
  const Sizes shape = detail::common_shape(operands);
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
  ValueType type{is_comparison(op) ? DType::Bool : dtype, shape};
  if (uniform.size() == operands.size()) return full(*operands[0].graph, type, evaluate(op, dtype, uniform));
  if (const std::optional<Size> size = fold_sizes(op, operands))
    return full_of_size(*operands[0].graph, type, *size);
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

Sizes broadcast_shapes(const Sizes& first, const Sizes& second) {
  Sizes result = first.size() >= second.size() ? first : second;
  const Sizes& shorter = first.size() >= second.size() ? second : first;
  for (std::size_t dim = 0; dim < shorter.size(); ++dim) {
    Size& extent = result[result.size() - shorter.size() + dim];
    if (is_same(extent, 1)) extent = shorter[dim];
    if (is_same(shorter[dim], 1) || extent == shorter[dim]) continue;
    if (extent == 1) {
      extent = shorter[dim];
    } else if (shorter[dim] != 1) {
      fail("shapes {} and {} do not broadcast", ingot::to_string(first), ingot::to_string(second));
    }
  }
  return result;
}

std::optional<Scalar> uniform_value(Value x) {
  if (const auto* full = x.node().as<op::Full>()) return full->value;
  return std::nullopt;
}

std::optional<Size> uniform_size(Value x) {
  if (const auto* extent = x.node().as<op::Extent>()) return extent->value;
  const std::optional<Scalar> value = uniform_value(x);
  return value && x.dtype() == DType::Int64 ? std::optional<Size>(value->to_int()) : std::nullopt;
}

}  // namespace ingot::ir
