#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

enum class BagMode : std::uint8_t { Sum, Mean, Max };

Value embedding(Context& context, Value weight, Value indices, UnusedRest /*for training*/) {
  expect_rank("the weight", weight, 2, 2);
  return take(context, weight, 0, cast(indices, DType::Int64));
}

/// The results after the first serve only the backward pass, and are zeros.
Values embedding_bag(Context& context, Value weight, Value indices, Value offsets,
                     Unused /*scale_grad_by_freq*/, int64_t given_mode, Unused /*sparse*/,
                     OptionalValue factors, bool has_last_offset, std::optional<int64_t> padding_index) {
  expect_rank("the indices", indices, 1, 1);
  expect_rank("the offsets", offsets, 1, 1);
  if (given_mode < 0 || given_mode > 2) fail("{} is not a mode", given_mode);
  const auto mode = static_cast<BagMode>(given_mode);
  const Size bags = offsets.size(0) - (has_last_offset ? 1 : 0);
  Value rows = widened(embedding(context, weight, indices, {}));
  if (factors) rows = rows * unsqueeze(cast(*factors, rows.dtype()), 1);

  // Rows that belong to no bag go to a spare one at either end.
  const Value places =
      insertion_points(context, as_index(offsets), counter(context.graph(), indices.size(0)), true);
  const Value is_kept = differs(as_index(indices), padding_index.value_or(-1));
  const auto collect = [&](Value updates, ReduceOp op) {
    const Scalar nothing = identity_of(op, rows.dtype());
    const Value start = full(context.graph(), {rows.dtype(), {bags + 2, updates.size(1)}}, nothing);
    updates = where(unsqueeze(is_kept, 1), updates, full_like(updates, nothing));
    return slice(ir::scatter(start, updates, indices_replacing(start, 0, places), op, /*is_sorted=*/true), 0,
                 1, bags);
  };
  const Value kept_before = pad_dim(scan(ReduceOp::Sum, cast(is_kept, DType::Int64), 0), 0, 1, 0, 0);
  Value edges = clamp(
      ir::concat(Values{as_index(offsets), full(context.graph(), {DType::Int64, {1}}, 0) + indices.size(0)},
                 0),
      0, indices.size(0));
  if (padding_index.value_or(-1) >= 0) edges = take(context, kept_before, 0, edges);
  const Value sizes = cast(unsqueeze(slice(edges, 0, 1, bags) - slice(edges, 0, 0, bags), 1), rows.dtype());
  Value result =
      mode == BagMode::Max ? where(sizes > 0, collect(rows, ReduceOp::Max), 0) : collect(rows, ReduceOp::Sum);
  if (mode == BagMode::Mean) result = result / maximum(sizes, 1);

  Values results{result};
  for (int i = 1; i < context.result_count(); ++i)
    results.push_back(full(context.graph(), context.declared(i), 0));
  return results;
}

}  // namespace

void add_embedding_operators(Table& table) {
  table.add("embedding", embedding);
  table.add("_embedding_bag _embedding_bag_forward_only", embedding_bag);
}

}  // namespace ingot::ops
