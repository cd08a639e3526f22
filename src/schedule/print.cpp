#include <fmt/format.h>

#include "schedule/plan.h"

namespace ingot::schedule {
namespace {

std::string describe(const Expr& expr) {
  std::string text;
  switch (expr.kind) {
    case Expr::Kind::Literal: return to_string(expr.literal);
    case Expr::Kind::Position: return to_string(expr.index);
    case Expr::Kind::InRange:
      return fmt::format("0 <= {} < {}", to_string(expr.index), formula_of(expr.extent));
    case Expr::Kind::Result: return std::array{"result", "peak", "total"}.at(expr.extent);
    case Expr::Kind::Load: text = fmt::format("b{}[{}]", expr.buffer, to_string(expr.index)); break;
    case Expr::Kind::Apply: text = ir::name_of(expr.op); break;
    case Expr::Kind::Cast: text = "cast"; break;
    case Expr::Kind::Checked: text = fmt::format("checked<{}>", formula_of(expr.extent)); break;
    case Expr::Kind::Reduce: text = fmt::format("reduce<{}>", ir::name_of(expr.reduction)); break;
  }
  for (const ExprId operand : expr.operands) {
    if (operand != kNoExpr) text += fmt::format(" %{}", operand);
  }
  return text;
}

}  // namespace

std::string to_string(const Kernel& kernel) {
  constexpr std::array kVariables{"batch", "row", "column", "depth", "key"};
  std::string text(name_of(kernel.algorithm));
  for (int variable = 0; variable < kVariableCount; ++variable) {
    if (is_same(kernel.extents[variable], 1)) continue;
    text += fmt::format(" {} v{}<{}", kVariables[variable], variable, formula_of(kernel.extents[variable]));
  }
  text += '\n';
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    text += fmt::format("  %{}: {} = {}\n", id, name_of(kernel.body[id].dtype), describe(kernel.body[id]));
  }
  Algorithm algorithm = kernel.algorithm;
  for (const Operand& operand : operands_of(algorithm))
    text += fmt::format("  {} %{}\n", operand.name, *operand.expr);
  for (const Store& store : kernel.stores) {
    text += fmt::format("  b{}[{}] = %{}", store.buffer, to_string(store.index), store.value);
    text += store.mask == kNoExpr ? "\n" : fmt::format(" if %{}\n", store.mask);
  }
  return text;
}

std::string to_string(const Plan& plan) {
  constexpr std::array kKinds{"input", "output", "state", "constant", "temporary at"};
  std::string text;
  for (std::size_t id = 0; id < plan.buffers.size(); ++id) {
    const Buffer& buffer = plan.buffers[id];
    text += fmt::format("b{}: {}[{}] {} {}\n", id, name_of(buffer.dtype), formula_of(buffer.element_count),
                        kKinds[static_cast<int>(buffer.kind)],
                        buffer.kind == Buffer::Kind::Temporary ? plan.memory.offsets[id] : buffer.slot);
  }
  for (const Kernel& kernel : plan.kernels)
    text += fmt::format("\nstage {}: {}", kernel.stage, to_string(kernel));
  return text;
}

}  // namespace ingot::schedule
