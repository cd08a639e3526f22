#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::ElementOp;
using ir::Value;

bool is_uniformly(Value x, double value) {
  const std::optional<Scalar> uniform = ir::uniform_value(x);
  return uniform && uniform->to_double() == value;
}

bool is_position(Value x) {
  while (x.node().is<ir::op::Reshape, ir::op::Expand>()) x = x.operand(0);
  return x.node().is<ir::op::Iota>();
}

std::optional<Value> drop_identity(ElementOp op, const std::vector<Value>& operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  switch (op) {
    case ElementOp::Mul:
      if (is_uniformly(a, 1)) return b;
      [[fallthrough]];
    case ElementOp::Div: return is_uniformly(b, 1) ? std::optional(a) : std::nullopt;
    case ElementOp::Add:
      // Adding zero to a float turns -0 into 0.
      if (is_float(a.dtype())) return std::nullopt;
      return is_uniformly(a, 0) ? std::optional(b) : is_uniformly(b, 0) ? std::optional(a) : std::nullopt;
    case ElementOp::And:
      if (a.dtype() != DType::Bool) return std::nullopt;
      return is_uniformly(a, 1) ? std::optional(b) : is_uniformly(b, 1) ? std::optional(a) : std::nullopt;
    case ElementOp::Le:
      // Transformers writes the mask that hides nothing as `position >= 0`.
      if (!is_uniformly(a, 0) || !is_position(b)) return std::nullopt;
      return ir::full(*a.graph, {DType::Bool, a.shape()}, true);
    case ElementOp::Not: {
      const auto* inner = a.node().as<ir::op::Elementwise>();
      return inner != nullptr && inner->op == op ? std::optional(a.operand(0)) : std::nullopt;
    }
    case ElementOp::Select: {
      const std::optional<Scalar> condition = ir::uniform_value(a);
      return condition ? std::optional(operands[condition->to_bool() ? 1 : 2]) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

/// A round trip through a wider float changes nothing.
std::optional<Value> undo_widening(Value x, DType dtype) {
  if (!is_float(dtype) || !is_float(x.dtype()) || size_of(x.dtype()) <= size_of(dtype)) return std::nullopt;
  return replace_under_views(x, [&](Value base) -> std::optional<Value> {
    if (!base.node().is<ir::op::Cast>() || base.operand(0).dtype() != dtype) return std::nullopt;
    return base.operand(0);
  });
}

bool is_uniform(Value x) { return x.node().is<ir::op::Full, ir::op::Extent>(); }

std::optional<Value> compute_before_broadcast(const Site& site) {
  Sizes shape(site.node.type.shape.size(), 1);
  for (const Value operand : site.operands) {
    if (is_uniform(operand)) continue;
    if (!operand.node().is<ir::op::Expand>()) return std::nullopt;
    shape = ir::broadcast_shapes(shape, operand.operand(0).shape());
  }
  if (are_same(shape, site.node.type.shape)) return std::nullopt;
  std::vector<Value> operands;
  for (const Value operand : site.operands) {
    const ir::Node smaller{operand.node().op, {}, {operand.dtype(), shape}};
    operands.push_back(is_uniform(operand) ? ir::rebuild(site.graph, smaller, {}) : operand.operand(0));
  }
  const auto* elementwise = site.node.as<ir::op::Elementwise>();
  const Value result = elementwise != nullptr ? ir::apply(elementwise->op, operands)
                                              : ir::cast(operands[0], site.node.type.dtype);
  return ir::expand(result, site.node.type.shape);
}

}  // namespace

ir::Graph simplify(const ir::Graph& graph) {
  return rewrite(graph, [](const Site& site) -> std::optional<Value> {
    std::optional<Value> simpler;
    if (const auto* elementwise = site.node.as<ir::op::Elementwise>()) {
      simpler = drop_identity(elementwise->op, site.operands);
    } else if (site.node.is<ir::op::Cast>()) {
      simpler = undo_widening(site.operands[0], site.node.type.dtype);
    } else {
      return std::nullopt;
    }
    return simpler ? simpler : compute_before_broadcast(site);
  });
}

}  // namespace ingot::passes
