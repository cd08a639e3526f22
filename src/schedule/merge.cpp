#include "schedule/merge.h"

#include <algorithm>
#include <set>
#include <utility>

#include "schedule/digits.h"

namespace ingot::schedule {
namespace {

const Store* store_to(const Kernel& kernel, BufferId buffer) {
  const auto store = std::find_if(kernel.stores.begin(), kernel.stores.end(),
                                  [&](const Store& candidate) { return candidate.buffer == buffer; });
  return store == kernel.stores.end() ? nullptr : &*store;
}

void copy_stores(const Kernel& source, Substitution& substitute, Kernel& target) {
  for (const Store& store : source.stores) {
    target.stores.push_back(
        {store.buffer, substitute(store.index), substitute(store.value), substitute(store.mask)});
  }
}

void copy_origins(const Kernel& source, Kernel& target) {
  for (const int origin : source.origins) {
    if (std::find(target.origins.begin(), target.origins.end(), origin) == target.origins.end()) {
      target.origins.push_back(origin);
    }
  }
}

/// `kernel` with an empty body and no stores.
DraftKernel hollow_copy(const DraftKernel& kernel) {
  DraftKernel copy;
  copy.algorithm = kernel.algorithm;
  copy.extents = kernel.extents;
  copy.origins = kernel.origins;
  copy.is_matrix_vector = kernel.is_matrix_vector;
  return copy;
}

/// What a load would have read, had `value` gone through memory. Rounding here keeps results the same whether
/// or not two kernels merge.
ExprId as_stored(Body& body, ExprId value) {
  const bool is_rounded = body[value].kind == Expr::Kind::Cast || body[value].kind == Expr::Kind::Load;
  return is_rounded ? value : body.cast(value, body[value].dtype);
}

int64_t count_reductions(const Kernel& kernel) {
  const std::vector<bool> used = kernel.body.reachable(kernel.roots());
  int64_t count = 0;
  for (ExprId id = 0; id < kernel.body.size(); ++id) {
    count += used[id] && kernel.body[id].kind == Expr::Kind::Reduce ? 1 : 0;
  }
  return count;
}

/// Adds the consumer's stores to `merged`, with kRow as `row`. Fails if the consumer then reads an element
/// other than the one that `merged` stores at that point.
std::optional<DraftKernel> forward_into(const Draft& draft, DraftKernel merged, const DraftKernel& consumer,
                                        const std::optional<Index>& row) {
  bool aligned = true;
  const Kernel producer_stores{.stores = merged.stores};
  Substitution substitute(consumer.body, merged.body);
  if (row) substitute.bind(kRow, *row);
  substitute.on_load = [&](const Expr& load) {
    const Store* store = store_to(producer_stores, load.buffer);
    if (store == nullptr) return kNoExpr;
    aligned &= draft.fillings[load.buffer] == Filling::Whole && store->index == load.index &&
               load.operands[0] == kNoExpr;
    return as_stored(merged.body, store->value);
  };
  copy_stores(consumer, substitute, merged);
  if (!aligned) return std::nullopt;
  copy_origins(consumer, merged);
  return merged;
}

/// The consumer's row in the producer's variables, as implied by one load.
std::optional<Index> row_implied_by(const Draft& draft, const Kernel& producer, const Kernel& consumer,
                                    const Expr& load) {
  const Store* store = store_to(producer, load.buffer);
  const auto map = DigitMap::of(load.index, consumer, draft.buffers[load.buffer].element_count);
  if (store == nullptr || !map) return std::nullopt;
  if (is_same(map->repeats(kRow), 1)) return map->solve(kRow, store->index);
  // A row's result broadcast back over the row, as in the last step of a norm.
  const bool spreads_over_columns = producer.is<Reduction>() && !(store->index.variables() >> kColumn & 1U) &&
                                    is_same(map->repeats(kRow), producer.extents[kColumn]);
  if (!spreads_over_columns) return std::nullopt;
  return map->solve(kRow, store->index, producer.variable(kColumn));
}

std::optional<DraftKernel> append_map(const Draft& draft, const DraftKernel& producer,
                                      const DraftKernel& consumer) {
  std::vector<Index> tried;
  for (ExprId id = 0; id < consumer.body.size(); ++id) {
    if (consumer.body[id].kind != Expr::Kind::Load) continue;
    const std::optional<Index> row = row_implied_by(draft, producer, consumer, consumer.body[id]);
    if (!row || std::find(tried.begin(), tried.end(), *row) != tried.end()) continue;
    if (auto merged = forward_into(draft, producer, consumer, row)) return merged;
    tried.push_back(*row);
  }
  return std::nullopt;
}

/// Walks a Map in the rows and columns of the Reduce that reads it.
std::optional<DraftKernel> append_reduction_to_map(const Draft& draft, const DraftKernel& producer,
                                                   const DraftKernel& consumer) {
  for (ExprId id = 0; id < consumer.body.size(); ++id) {
    const Expr& load = consumer.body[id];
    const Store* store = load.kind == Expr::Kind::Load ? store_to(producer, load.buffer) : nullptr;
    if (store == nullptr) continue;
    const Size count = draft.buffers[load.buffer].element_count;
    const auto written = DigitMap::of(store->index, producer, count);
    const auto read = DigitMap::of(load.index, consumer, count);
    if (!written || !read || !is_same(read->repeats(kRow), 1) || !is_same(read->repeats(kColumn), 1))
      return std::nullopt;
    DraftKernel merged = hollow_copy(consumer);
    merged.origins = producer.origins;
    Substitution substitute(producer.body, merged.body);
    copy_stores(producer, substitute.bind(kRow, written->solve(kRow, load.index)), merged);
    return forward_into(draft, std::move(merged), consumer, std::nullopt);
  }
  return std::nullopt;
}

/// Makes each row do the work of two that lie `distance` apart.
DraftKernel pair_rows(const DraftKernel& kernel, Size distance) {
  DraftKernel paired = hollow_copy(kernel);
  paired.extents[kRow] /= 2;
  const Index row = paired.variable(kRow);
  for (const Size offset : {Size(0), distance}) {
    Substitution substitute(kernel.body, paired.body);
    copy_stores(kernel, substitute.bind(kRow, row / distance * (2 * distance) + row % distance + offset),
                paired);
  }
  return paired;
}

std::set<Size, SizeOrder> divisors_in_loads(const Body& body) {
  std::set<Size, SizeOrder> divisors{1};
  for (ExprId id = 0; id < body.size(); ++id) {
    body[id].index.for_each_atom([&](const Atom& atom) { divisors.insert(atom.divisor); });
  }
  return divisors;
}

}  // namespace

std::optional<DraftKernel> append_consumer(const Draft& draft, const DraftKernel& producer,
                                           const DraftKernel& consumer) {
  if (producer.is<Sort, Accumulate>()) return std::nullopt;
  if (consumer.is<Map>()) return append_map(draft, producer, consumer);
  if (!consumer.is<Reduction>() || consumer.is_matrix_vector) return std::nullopt;
  if (producer.is<Map>()) return append_reduction_to_map(draft, producer, consumer);
  if (!producer.is<Reduction>() || !are_same(producer.extents, consumer.extents)) return std::nullopt;
  return forward_into(draft, producer, consumer, std::nullopt);
}

std::optional<DraftKernel> absorb_products(const DraftKernel& consumer,
                                           std::span<const DraftKernel* const> products) {
  DraftKernel merged = hollow_copy(*products[0]);
  merged.extents[kRow] = consumer.extents[kRow];
  Size needed = 0;
  for (const DraftKernel* product : products) {
    if (!is_same(product->extents[kColumn], merged.extents[kColumn]) || product->stores.size() != 1 ||
        !(product->stores[0].index == product->variable(kRow))) {
      return std::nullopt;
    }
    needed += count_reductions(*product) * product->extents[kRow];
    copy_origins(*product, merged);
  }
  copy_origins(consumer, merged);

  bool plain = true;
  Substitution substitute(consumer.body, merged.body);
  substitute.on_load = [&](const Expr& load) {
    for (const DraftKernel* product : products) {
      if (product->stores[0].buffer != load.buffer) continue;
      plain &= load.operands[0] == kNoExpr;
      Substitution row_of_product(product->body, merged.body);
      return as_stored(merged.body, row_of_product.bind(kRow, load.index)(product->stores[0].value));
    }
    return kNoExpr;
  };
  copy_stores(consumer, substitute, merged);
  if (!plain) return std::nullopt;

  const auto wastes_nothing = [&](const Kernel& kernel) {
    return is_always_less(count_reductions(kernel) * kernel.extents[kRow], needed + 1);
  };
  if (wastes_nothing(merged)) return merged;
  for (const Size distance : divisors_in_loads(consumer.body)) {
    if (!is_multiple(merged.extents[kRow], 2 * distance)) continue;
    if (DraftKernel paired = pair_rows(merged, distance); wastes_nothing(paired)) return paired;
  }
  return std::nullopt;
}

std::optional<DraftKernel> absorb_vector(const DraftKernel& product, const DraftKernel& producer) {
  const Size length = product.extents[kColumn];
  const bool is_map = producer.is<Map>() && is_same(producer.extents[kRow], length);
  const bool is_one_row = producer.is<Reduction>() && is_same(producer.extents[kRow], 1) &&
                          is_same(producer.extents[kColumn], length);
  if (!is_map && !is_one_row) return std::nullopt;
  const Variable along = is_map ? kRow : kColumn;

  DraftKernel merged = hollow_copy(product);
  copy_origins(producer, merged);
  Substitution vector(producer.body, merged.body);
  vector.bind(along, merged.variable(kColumn));
  bool aligned = true;
  Substitution substitute(product.body, merged.body);
  substitute.on_load = [&](const Expr& load) {
    const Store* store = store_to(producer, load.buffer);
    if (store == nullptr) return kNoExpr;
    aligned &= vector(store->index) == load.index && load.operands[0] == kNoExpr;
    return as_stored(merged.body, vector(store->value));
  };
  copy_stores(product, substitute, merged);
  return aligned ? std::optional(std::move(merged)) : std::nullopt;
}

void compact(Kernel& kernel) {
  const Kernel old{.body = std::exchange(kernel.body, {}), .stores = std::exchange(kernel.stores, {})};
  Substitution copy(old.body, kernel.body);
  for (const Operand& operand : operands_of(kernel.algorithm)) *operand.expr = copy(*operand.expr);
  copy_stores(old, copy, kernel);
}

}  // namespace ingot::schedule
