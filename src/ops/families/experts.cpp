#include "ops/indices.h"
#include "ops/table.h"

// Products of rows that are sorted by expert, each with its expert's matrix. `matrices` is [experts, N, K],
// and `ends` says where each expert's rows end.
namespace ingot::ops {
namespace {

/// For each number below `count`, how many of `ends` it has reached. A search would wait for load after load.
Value ends_reached(Context& context, Value ends, Size count) {
  const Value is_reached = ends <= counter(context.graph(), count, 0, 2);
  return squeeze(reduce(ReduceOp::Sum, cast(is_reached, DType::Int64), {1}), {1});
}

/// Reads one matrix for each row, where it lies.
Value products_row_by_row(Context& context, Value rows, Value matrices, Value expert_of_row) {
  const Value terms = widened(take(context, matrices, 0, expert_of_row)) * unsqueeze(widened(rows), 1);
  return squeeze(reduce(ReduceOp::Sum, terms, {2}), {2});
}

/// Fills each expert's rows up to whole tiles, so that one batch of products serves them all.
Value products_tile_by_tile(Context& context, Value rows, Value matrices, Value ends, Value expert_of_row,
                            int64_t height) {
  ir::Graph& graph = context.graph();
  const Size experts = ends.size(0);
  const Value starts = slice(pad_dim(ends, 0, 1, 0, 0), 0, 0, experts);
  const Value tile_counts = (ends - starts + (height - 1)) / height;
  const Value tile_ends = scan(ReduceOp::Sum, tile_counts, 0);
  const Value filling_before = (tile_ends - tile_counts) * height - starts;

  const Size tiles = (rows.size(0) + experts * (height - 1)) / height;
  const Value expert_of_tile = minimum(ends_reached(context, tile_ends, tiles), experts - 1);
  const Value sources = linear_positions(graph, {tiles, height}) -
                        unsqueeze(take(context, filling_before, 0, expert_of_tile), 1);
  const Value products = matmul_transposed(take(context, rows, 0, clamp(sources, 0, rows.size(0) - 1)),
                                           take(context, matrices, 0, expert_of_tile));
  const Value places = counter(graph, rows.size(0)) + take(context, filling_before, 0, expert_of_row);
  return take(context, reshape(products, {tiles * height, matrices.size(1)}), 0,
              clamp(places, 0, tiles * height - 1));
}

Value grouped_product(Context& context, Value rows, Value weights, OptionalValue given_ends,
                      OptionalValue bias, Unused /*result dtype*/) {
  if (bias) fail_unsupported("PyTorch's grouped product takes no bias either");
  if (!given_ends) {
    expect_rank("the first input", rows, 3, 3);
    expect_rank("the second input", weights, 3, 3);
    return matmul_transposed(rows, transpose(weights, 1, 2));
  }
  if (rows.rank() != 2 || weights.rank() != 3)
    fail_unsupported("Ingot has it for groups of rows, and not of columns");
  const Value ends = as_index(*given_ends);
  const Size experts = weights.size(0);
  if (ends.shape() != Sizes{experts} || experts == 0 || rows.size(1) != weights.size(1) ||
      rows.dtype() != weights.dtype()) {
    fail("cannot multiply {} by {} in the groups {}", to_string(rows.type()), to_string(weights.type()),
         to_string(ends.type()));
  }
  const Value matrices = transpose(weights, 1, 2);
  const Value owner = ends_reached(context, ends, rows.size(0));
  const Value expert_of_row = minimum(owner, experts - 1);
  const int64_t height = rows.size(0) > experts * 32 ? 64 : 16;
  const Value products = rows.size(0) <= experts * 2
                             ? products_row_by_row(context, rows, matrices, expert_of_row)
                             : products_tile_by_tile(context, rows, matrices, ends, expert_of_row, height);
  return where(unsqueeze(owner < experts, 1), products, 0);
}

}  // namespace

void add_expert_operators(Table& table) {
  table.add("_grouped_mm transformers::grouped_mm_fallback", grouped_product);
}

}  // namespace ingot::ops
