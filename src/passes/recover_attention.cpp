#include <cmath>

#include "ir/traits.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace ingot::passes {
namespace {

using ir::ElementOp;
using ir::Value;

constexpr int kMaxStepsToScores = 12;

bool has_op(Value x, ElementOp op) { return ir::is_element_op(x.node(), op); }

bool is_batch_reshape(Value x) {
  if (!x.node().is<ir::op::Reshape>()) return false;
  const Value source = x.operand(0);
  return x.rank() >= 2 && source.rank() >= 2 && is_same(x.size(-1), source.size(-1)) &&
         is_same(x.size(-2), source.size(-2));
}

bool is_float_cast(Value x) {
  return x.node().is<ir::op::Cast>() && is_float(x.dtype()) && is_float(x.operand(0).dtype());
}

Value skip_casts_and_reshapes(Value x) {
  while (is_float_cast(x) || is_batch_reshape(x)) x = x.operand(0);
  return x;
}

/// The operand of a reduction over the last dim that `x` broadcasts.
std::optional<Value> row_reduced(Value x, ir::ReduceOp op) {
  if (x.node().is<ir::op::Expand>()) x = x.operand(0);
  const auto* reduction = x.node().as<ir::op::Reduce>();
  if (reduction == nullptr || reduction->op != op || reduction->dims != std::vector{x.rank() - 1}) {
    return std::nullopt;
  }
  return x.operand(0);
}

std::optional<Value> softmax_operand(Value x) {
  if (!has_op(x, ElementOp::Div)) return std::nullopt;
  const Value exponentials = x.operand(0);
  if (!has_op(exponentials, ElementOp::Exp) || row_reduced(x.operand(1), ir::ReduceOp::Sum) != exponentials) {
    return std::nullopt;
  }
  const Value shifted = exponentials.operand(0);
  if (!has_op(shifted, ElementOp::Sub)) return std::nullopt;
  const Value scores = shifted.operand(0);
  return row_reduced(shifted.operand(1), ir::ReduceOp::Max) == scores ? std::optional(scores) : std::nullopt;
}

/// Whether `condition` says "every score of this row is minus infinity", as PyTorch's safe softmax asks.
bool is_masked_row_test(Value condition, Value scores) {
  if (condition.node().is<ir::op::Expand>()) condition = condition.operand(0);
  std::optional<Value> test = row_reduced(condition, ir::ReduceOp::Min);
  if (has_op(condition, ElementOp::Not)) {
    const std::optional<Value> unmasked = row_reduced(condition.operand(0), ir::ReduceOp::Max);
    if (unmasked && has_op(*unmasked, ElementOp::Not)) test = unmasked->operand(0);
  }
  return test && has_op(*test, ElementOp::Eq) &&
         skip_casts_and_reshapes(test->operand(0)) == skip_casts_and_reshapes(scores) &&
         ir::uniform_value(test->operand(1)) == lowest_value(DType::Float32);
}

/// x = operand * factor, for a positive number.
struct Scaled {
  Value operand;
  double factor;
};

std::optional<Scaled> as_scaled(Value x) {
  const bool divides = has_op(x, ElementOp::Div);
  if (!divides && !has_op(x, ElementOp::Mul)) return std::nullopt;
  for (int position = divides ? 1 : 0; position < 2; ++position) {
    const std::optional<Scalar> number = ir::uniform_value(x.operand(position));
    if (!number || !std::isnormal(number->to_double()) || number->to_double() < 0) continue;
    return Scaled{x.operand(1 - position), divides ? 1 / number->to_double() : number->to_double()};
  }
  return std::nullopt;
}

/// Takes a factor out of `x` and into `scale`.
Value without_factor(Value x, double& scale) {
  const auto strip = [&](Value base) -> std::optional<Value> {
    const std::optional<Scaled> scaled = as_scaled(base);
    if (!scaled) return std::nullopt;
    scale *= scaled->factor;
    return scaled->operand;
  };
  return replace_under_views(x, strip).value_or(x);
}

/// select(keep, scale * query key^T, 0) + bias
struct Scores {
  Value query;
  Value key;
  double scale;
  Value keep;
  Value bias;
};

std::optional<Scores> match_scores(Value x, int steps_left);

std::optional<Scores> match_biased_scores(Value x, int steps_left) {
  for (int position = 0; position < 2; ++position) {
    std::optional<Scores> scores = match_scores(x.operand(position), steps_left / 2);
    if (!scores) continue;
    const Value term = ir::cast(x.operand(1 - position), DType::Float32);
    scores->bias = ir::uniform_value(scores->bias) == Scalar(0.0) ? term : scores->bias + term;
    return scores;
  }
  return std::nullopt;
}

std::optional<Scores> match_filled_scores(Value x, int steps_left) {
  for (int position = 1; position < 3; ++position) {
    std::optional<Scores> scores = match_scores(x.operand(position), steps_left / 2);
    if (!scores) continue;
    const Value kept = position == 1 ? x.operand(0) : ir::apply(ElementOp::Not, {x.operand(0)});
    scores->keep = ir::uniform_value(scores->keep) == Scalar(true)
                       ? kept
                       : ir::apply(ElementOp::And, {scores->keep, kept});
    scores->bias = ir::select(kept, scores->bias, ir::cast(x.operand(3 - position), DType::Float32));
    return scores;
  }
  return std::nullopt;
}

std::optional<Scores> match_scores(Value x, int steps_left) {
  if (x.node().is<ir::op::MatMul>()) {
    Scores scores{.scale = 1,
                  .keep = ir::full(*x.graph, {DType::Bool, x.shape()}, true),
                  .bias = ir::full(*x.graph, {DType::Float32, x.shape()}, 0)};
    scores.query = without_factor(x.operand(0), scores.scale);
    scores.key = without_factor(x.operand(1), scores.scale);
    return scores;
  }
  if (is_float_cast(x) || is_batch_reshape(x)) {
    std::optional<Scores> scores = match_scores(skip_casts_and_reshapes(x), steps_left);
    if (!scores) return std::nullopt;
    scores->keep = ir::reshape(scores->keep, x.shape());
    scores->bias = ir::reshape(scores->bias, x.shape());
    return scores;
  }
  if (steps_left == 0) return std::nullopt;
  if (const std::optional<Scaled> scaled = as_scaled(x)) {
    std::optional<Scores> scores = match_scores(scaled->operand, steps_left - 1);
    if (!scores) return std::nullopt;
    scores->scale *= scaled->factor;
    scores->bias = scores->bias * scaled->factor;
    return scores;
  }
  if (has_op(x, ElementOp::Add)) return match_biased_scores(x, steps_left);
  return has_op(x, ElementOp::Select) ? match_filled_scores(x, steps_left) : std::nullopt;
}

std::optional<Value> match_attention(const Site& site) {
  Value weights = skip_casts_and_reshapes(site.operands[0]);
  std::optional<Value> zeroed_rows;
  if (has_op(weights, ElementOp::Select) && ir::uniform_value(weights.operand(1)) == Scalar(0.0)) {
    zeroed_rows = weights.operand(0);
    weights = skip_casts_and_reshapes(weights.operand(2));
  }
  const std::optional<Value> logits = softmax_operand(weights);
  if (!logits || (zeroed_rows && !is_masked_row_test(*zeroed_rows, *logits))) return std::nullopt;
  const std::optional<Scores> scores = match_scores(*logits, kMaxStepsToScores);
  const Value values = ir::transpose(site.operands[1], -1, -2);
  if (!scores || scores->query.dtype() != values.dtype() || values.dtype() == DType::Float64)
    return std::nullopt;

  const auto rebatch = [&](Value x) {
    Sizes shape = values.shape();
    shape[shape.size() - 2] = x.size(-2);
    shape.back() = x.size(-1);
    return ir::reshape(x, shape);
  };
  return ir::cast(ir::attention(rebatch(scores->query), rebatch(scores->key), values, rebatch(scores->keep),
                                rebatch(scores->bias), {scores->scale, zeroed_rows.has_value()}),
                  site.node.type.dtype);
}

/// PyTorch's decomposition widens half-precision operands and narrows the result; the kernels need neither.
std::optional<Value> attention_in(DType dtype, Value x) {
  const auto* options = x.node().as<ir::op::Attention>();
  if (options == nullptr) return std::nullopt;
  const ir::op::Attention kept = *options;
  const auto unwidened = [&](Value base) -> std::optional<Value> {
    if (!is_float_cast(base) || base.operand(0).dtype() != dtype) return std::nullopt;
    return base.operand(0);
  };
  const std::optional<Value> query = replace_under_views(x.operand(0), unwidened);
  const std::optional<Value> key = replace_under_views(x.operand(1), unwidened);
  const std::optional<Value> values = replace_under_views(x.operand(2), unwidened);
  if (!query || !key || !values) return std::nullopt;
  return ir::attention(*query, *key, *values, x.operand(3), x.operand(4), kept);
}

}  // namespace

ir::Graph recover_attention(const ir::Graph& graph) {
  return rewrite(graph, [](const Site& site) -> std::optional<Value> {
    if (site.node.is<ir::op::MatMul>()) return match_attention(site);
    const DType dtype = site.node.type.dtype;
    if (!site.node.is<ir::op::Cast>() || !is_half(dtype)) return std::nullopt;
    return replace_under_views(site.operands[0], [&](Value base) { return attention_in(dtype, base); });
  });
}

}  // namespace ingot::passes
