#include "schedule/kernel.h"

#include <algorithm>

#include "core/overloaded.h"
#include "schedule/merge.h"

namespace ingot::schedule {
namespace {

std::vector<BufferId> sorted_set(std::vector<BufferId> buffers) {
  std::sort(buffers.begin(), buffers.end());
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  return buffers;
}

}  // namespace

std::string_view name_of(const Algorithm& algorithm) {
  return std::visit(
      Overloaded{[](const Map&) { return "map"; }, [](const Reduction&) { return "reduce"; },
                 [](const Contraction&) { return "contraction"; },
                 [](const Attention&) { return "attention"; }, [](const Scan&) { return "scan"; },
                 [](const Sort&) { return "sort"; }, [](const Accumulate&) { return "accumulate"; }},
      algorithm);
}

std::vector<Operand> operands_of(Algorithm& algorithm) {
  if (auto* product = std::get_if<Contraction>(&algorithm))
    return {{"left", &product->left}, {"right", &product->right}};
  if (auto* attention = std::get_if<Attention>(&algorithm)) {
    std::vector<Operand> operands{{"queries", &attention->queries},
                                  {"keys", &attention->keys},
                                  {"values", &attention->values},
                                  {"keep", &attention->keep},
                                  {"bias", &attention->bias}};
    if (attention->spans.first == kNoExpr) return operands;
    operands.insert(operands.end(), {{"first key", &attention->spans.first},
                                     {"unbiased end", &attention->spans.unbiased_end},
                                     {"key end", &attention->spans.end}});
    return operands;
  }
  if (auto* scan = std::get_if<Scan>(&algorithm)) return {{"term", &scan->term}};
  if (auto* sort = std::get_if<Sort>(&algorithm)) return {{"key", &sort->key}};
  return {};
}

std::vector<ExprId> Kernel::operands() const {
  Algorithm copy = algorithm;
  std::vector<ExprId> exprs;
  for (const Operand& operand : operands_of(copy)) exprs.push_back(*operand.expr);
  return exprs;
}

std::vector<ExprId> Kernel::store_roots() const {
  std::vector<ExprId> roots;
  for (const Store& store : stores) {
    roots.push_back(store.value);
    if (store.mask != kNoExpr) roots.push_back(store.mask);
    store.index.for_each_atom([&](const Atom& atom) {
      if (atom.kind == Atom::Kind::Computed) roots.push_back(atom.id);
    });
  }
  return roots;
}

std::vector<ExprId> Kernel::roots() const {
  std::vector<ExprId> roots = store_roots();
  for (const ExprId operand : operands()) {
    if (operand != kNoExpr) roots.push_back(operand);
  }
  return roots;
}

std::vector<BufferId> Kernel::buffers_read() const {
  const std::vector<bool> used = body.reachable(roots());
  std::vector<BufferId> buffers;
  for (ExprId id = 0; id < body.size(); ++id) {
    if (used[id] && body[id].kind == Expr::Kind::Load) buffers.push_back(body[id].buffer);
  }
  return sorted_set(std::move(buffers));
}

std::vector<BufferId> Kernel::buffers_written() const {
  std::vector<BufferId> buffers;
  buffers.reserve(stores.size());
  for (const Store& store : stores) buffers.push_back(store.buffer);
  return sorted_set(std::move(buffers));
}

bool Kernel::has_constant_sizes() const {
  for (ExprId id = 0; id < body.size(); ++id) {
    if (!body[id].extent.is_constant() || !body[id].index.has_constant_sizes()) return false;
  }
  return are_constant(extents) && std::all_of(stores.begin(), stores.end(), [](const Store& store) {
           return store.index.has_constant_sizes();
         });
}

Kernel Kernel::at(SizeValues values) const {
  Kernel sized{.algorithm = algorithm, .stage = stage, .origins = origins};
  for (int id = 0; id < kVariableCount; ++id) sized.extents[id] = extents[id].at(values);
  Substitution copy(body, sized.body);
  copy.sizes = values;
  for (const Operand& operand : operands_of(sized.algorithm)) *operand.expr = copy(*operand.expr);
  for (const Store& store : stores)
    sized.stores.push_back({store.buffer, copy(store.index), copy(store.value), copy(store.mask)});
  // Folding may have left expressions unused.
  compact(sized);
  sized.quantization = find_quantization(sized);
  return sized;
}

}  // namespace ingot::schedule
