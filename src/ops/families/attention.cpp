#include <cmath>

#include "ops/indices.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

/// Repeats each key or value head, in dim -3, for the query heads that share it.
Value shared_heads(Value x, Size heads) {
  const Size own = x.size(-3);
  if (own == heads) return x;
  if (own == 0 || heads % own != 0) fail("{} query heads cannot share {} key and value heads", heads, own);
  return repeat_each(x, x.rank() - 3, heads / own);
}

Value mask_bias(Value mask) {
  if (mask.dtype() != DType::Bool) return cast(mask, DType::Float32);
  return where(mask, full(*mask.graph, {DType::Float32, {}}, 0), -kInfinity);
}

/// Lets row `i` see the keys up to `first + i`.
Value causal_bias(Size rows, Size keys, Value first) {
  return mask_bias(iota(*first.graph, {rows, keys}, 1) <=
                   shifted(iota(*first.graph, {rows, keys}, 0), first));
}

/// Takes [.., heads, length, features].
Value attend(Value query, Value key, Value value, Value bias, double dropout, std::optional<double> scale,
             bool grouped) {
  if (dropout != 0) fail_unsupported("attention with dropout is for training; export the model in eval mode");
  if (grouped) {
    key = shared_heads(key, query.size(-3));
    value = shared_heads(value, query.size(-3));
  }
  Sizes batch;
  for (const Value x : {query, key, value, bias})
    batch = ir::broadcast_shapes(batch, extents(x, 0, x.rank() - 2));
  const auto batched = [&](Value x) {
    return expand(cast(x, query.dtype()), joined(batch, {x.size(-2), x.size(-1)}));
  };
  return attention(batched(query), batched(key), batched(value), full(*query.graph, {DType::Bool, {}}, true),
                   bias, {scale ? *scale : 1 / std::sqrt(static_cast<double>(query.size(-1))), true});
}

Value scaled_dot_product_attention(Context& context, Value query, Value key, Value value, OptionalValue mask,
                                   double dropout, bool causal, std::optional<double> scale,
                                   std::optional<bool> grouped) {
  Value bias = mask ? mask_bias(*mask) : full(context.graph(), {DType::Float32, {}}, 0);
  if (causal)
    bias = shifted(causal_bias(query.size(-2), key.size(-2), full(context.graph(), {DType::Int64, {}}, 0)),
                   bias);
  return attend(query, key, value, bias, dropout, scale, grouped.value_or(false));
}

/// Takes [batch, heads, length, features], with whole caches as keys and values. Without a mask, only the
/// places up to the last query's count.
Value attend_to_cache(Value query, Value key, Value value, Operand start, OptionalValue mask, double dropout,
                      bool causal, std::optional<double> scale) {
  if (mask && causal) fail("it takes a mask or is causal, not both");
  const Value first = as_index(reshape(start.value, {}));
  const Size rows = query.size(-2);
  Value bias = mask ? mask_bias(*mask) : causal_bias(1, key.size(-2), first + (rows - 1));
  if (causal) bias = causal_bias(rows, key.size(-2), first);
  return attend(query, key, value, bias, dropout, scale, true);
}

/// Between [batch, length, heads, features] and [batch, heads, length, features].
Value swap_heads_and_length(Value x) {
  expect_rank("each of query, key and value", x, 4, 4);
  return transpose(x, 1, 2);
}

Value custom_sdpa(Value query, Value key, Value value, Operand start, OptionalValue mask, double dropout,
                  bool causal, std::optional<double> scale) {
  return swap_heads_and_length(attend_to_cache(swap_heads_and_length(query), swap_heads_and_length(key),
                                               swap_heads_and_length(value), start, mask, dropout, causal,
                                               scale));
}

Value custom_quantized_sdpa(Context& context, Value query, Value key, Value value, Operand start,
                            OptionalValue mask, double dropout, bool causal, std::optional<double> scale,
                            Value query_zero, Value query_scale, Value key_zero, Value key_scale,
                            Value value_zero, Value value_scale, bool heads_first) {
  const auto real = [&](Value x, Value zero, Value step) {
    const DType dtype = context.result_dtype();
    return (cast(x, dtype) - cast(zero, dtype)) * cast(step, dtype);
  };
  const auto run = heads_first ? attend_to_cache : custom_sdpa;
  return run(real(query, query_zero, query_scale), real(key, key_zero, key_scale),
             real(value, value_zero, value_scale), start, mask, dropout, causal, scale);
}

/// Writes [batch, length, ..] into a cache, at `places` [batch, length] if given, else from `start` on.
Value written_to_cache(Context& context, Value cache, Value update, const Operand& start,
                       OptionalValue places) {
  expect_rank("the cache", cache, 2, kMaxRank);
  Sizes shape = cache.shape();
  shape[1] = update.size(1);
  if (shape != update.shape())
    fail("{} does not fit the cache {}", to_string(update.type()), to_string(cache.type()));
  const Value index =
      places ? reshape(as_index(*places), joined(extents(update, 0, 2), Sizes(cache.rank() - 2, 1)))
             : shifted(iota(context.graph(), shape, 1), as_index(reshape(start.value, {})));
  return context.scatter(cache, update, indices_along(1, expand(index, shape)));
}

/// The result is a placeholder that nothing reads.
Value update_cache(Context& context, Value update, Value cache, Operand start, OptionalValue places) {
  context.overwrite(1, written_to_cache(context, cache, update, start, places));
  return full(context.graph(), context.result_count() > 0 ? context.declared() : TensorType{}, 0);
}

Value sdpa_with_kv_cache(Context& context, Value query, Value key, Value value, Value key_cache,
                         Value value_cache, Operand start, Unused /*length*/, OptionalValue mask,
                         double dropout, bool causal, std::optional<double> scale) {
  key_cache = written_to_cache(context, key_cache, key, start, {});
  value_cache = written_to_cache(context, value_cache, value, start, {});
  context.overwrite(3, key_cache);
  context.overwrite(4, value_cache);
  return custom_sdpa(query, key_cache, value_cache, start, mask, dropout, causal, scale);
}

}  // namespace

void add_attention_operators(Table& table) {
  table.add("scaled_dot_product_attention", scaled_dot_product_attention);
  table.add("llama::custom_sdpa", custom_sdpa);
  table.add("llama::custom_quantized_sdpa", custom_quantized_sdpa);
  table.add("llama::sdpa_with_kv_cache", sdpa_with_kv_cache);
  table.add("llama::update_cache llama::update_cache_with_indices", update_cache);
}

}  // namespace ingot::ops
