#include <array>
#include <bit>
#include <cmath>

#include "ops/indices.h"
#include "ops/noise.h"
#include "ops/table.h"

// Choosing a language model's next token. A vocabulary is long and there is only one row of it, so everything
// here works on groups of tokens first, side by side, and then on the groups' results.
namespace ingot::ops {
namespace {

constexpr int64_t kTokensInGroup = 512;

struct SamplingSettings {
  Value inverse_temperature, top_k, top_p, min_p;
};

Value in_groups(Value scores, int64_t width) {
  const int64_t count = int64_t{scores.size(0)};
  const int64_t groups = (count + width - 1) / width;
  return reshape(pad_dim(scores, 0, 0, groups * width - count, -kInfinity), {groups, width});
}

Value over_groups(ReduceOp op, Value grouped) {
  return reduce(op, reduce(op, grouped, {grouped.rank() - 1}), {grouped.rank() - 2});
}

/// The first place in each row that has its greatest value. It lies within the row even if that has a NaN.
Value best_place(Value rows) {
  const int last = rows.rank() - 1;
  const Value places = iota(*rows.graph, rows.shape(), last);
  const Value is_best = rows >= reduce(ReduceOp::Max, rows, {last});
  return reduce(ReduceOp::Min, where(is_best, places, rows.size(last) - 1), {last});
}

/// A place in each row, with a chance in proportion to its weight: the winner of a race of exponential times.
Value drawn_place(Value weights, Value key) {
  const Value times = -log1p(-open_unit_uniform(keyed_bits(key, weights.shape()), DType::Float32));
  return best_place(weights / maximum(times, smallest_normal(DType::Float32)));
}

Value likeliest_token(Context& context, Value grouped) {
  const Value group = flattened(best_place(flattened(reduce(ReduceOp::Max, grouped, {1}))));
  return group * grouped.size(1) + flattened(best_place(take(context, grouped, 0, group)));
}

/// Needs no sort: it draws from the whole vocabulary, and takes the first draw that lies within top_p. With
/// `draws` of them, all miss with a chance of at most (1 - top_p)^draws, and the likeliest token is taken.
Value token_by_rejection(Context& context, Value grouped, const SamplingSettings& settings, Value key,
                         int64_t draws) {
  const Value weights = exp((grouped - over_groups(ReduceOp::Max, grouped)) * settings.inverse_temperature);
  const Value allowed = where(weights >= settings.min_p, weights, 0);
  const Value group_weights = flattened(reduce(ReduceOp::Sum, allowed, {1}));
  const Value groups = flattened(drawn_place(expand(group_weights, {draws, grouped.size(0)}), key));
  const Value places = flattened(drawn_place(take(context, allowed, 0, groups), ~key));
  const Value tokens = groups * grouped.size(1) + places;
  if (draws == 1) return tokens;

  const Value drawn_scores = reshape(context.gather(grouped, {groups, places}), {draws, 1, 1});
  const Value ahead = flattened(over_groups(ReduceOp::Sum, where(grouped > drawn_scores, weights, 0)));
  const Value is_within = ahead < flattened(over_groups(ReduceOp::Sum, weights)) * settings.top_p;
  const Value order = counter(context.graph(), draws);
  const Value first = reduce(ReduceOp::Min, where(is_within, order, draws), {0});
  const Value taken = reduce(ReduceOp::Max, where(equal(order, first), tokens, -1), {0});
  return where(taken >= 0, taken, likeliest_token(context, grouped));
}

/// The best `count` tokens, best first. They all lie in the `count` groups with the best peaks.
Value best_tokens(Context& context, Value scores, int64_t count) {
  const int64_t vocabulary = int64_t{scores.size(0)};
  const auto width =
      static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::sqrt(vocabulary / count))));
  if (width < 4) return slice(argsort(scores, 0, true), 0, 0, count);
  const Value grouped = in_groups(scores, width);
  const Value groups = slice(argsort(flattened(reduce(ReduceOp::Max, grouped, {1})), 0, true), 0, 0, count);
  const Value best = slice(argsort(flattened(take(context, grouped, 0, groups)), 0, true), 0, 0, count);
  return minimum(take(context, groups, 0, floor_divide(best, full_like(best, width))) * width + best % width,
                 vocabulary - 1);
}

Value token_by_sorting(Context& context, Value scores, const SamplingSettings& settings, Value key,
                       int64_t count) {
  const Value tokens = best_tokens(context, scores, count);
  const Value sorted = take(context, scores, 0, tokens);
  const Value is_in_top_k = cast(counter(context.graph(), count), DType::Float32) < settings.top_k;
  const Value weights =
      where(is_in_top_k, exp((sorted - slice(sorted, 0, 0, 1)) * settings.inverse_temperature), 0);
  const Value sums = scan(ReduceOp::Sum, weights, 0);
  const Value is_in_top_p = sums - weights < slice(sums, 0, count - 1, 1) * settings.top_p;
  return take(context, tokens, 0,
              drawn_place(where(is_in_top_p & (weights >= settings.min_p), weights, 0), key));
}

void expect_vector(const char* what, Value x, DType dtype, Size count) {
  if (x.rank() != 1 || x.dtype() != dtype || x.size(0) != count)
    fail("{} must be {} of {}, not {}", what, count, name_of(dtype), to_string(x.type()));
}

/// See docs/blob-format.md for the arguments and results.
Values sample_token(Context& context, Value logits, Value seen, Value settings, Value cursor, int64_t draws,
                    int64_t sorted) {
  expect_rank("the logits", logits, 1, 1);
  const int64_t vocabulary = int64_t{bounded("the vocabulary", logits.size(0), 1)};
  expect_vector("the tokens seen", seen, DType::Bool, vocabulary);
  expect_vector("the settings", settings, DType::Float32, 5);
  expect_vector("the cursor", cursor, DType::Int64, 3);
  bounded("the number of draws", draws, 0);
  bounded("the number of tokens to sort", sorted, 0);

  const auto setting = [&](int place) { return slice(settings, 0, place, 1); };
  const SamplingSettings chosen{setting(0), setting(1), setting(2), setting(3)};
  const Value penalty = setting(4);
  const Value seed = slice(cursor, 0, 0, 1);
  const Value position = slice(cursor, 0, 1, 1);
  const Value key = reshape(keyed_bits(reshape(seed, {}), {1}) + position, {});

  logits = cast(logits, DType::Float32);
  const Value scores = where(seen, where(logits < 0, logits * penalty, logits / penalty), logits);
  const Value grouped = in_groups(scores, kTokensInGroup);
  const Value choice = sorted > 0
                           ? token_by_sorting(context, scores, chosen, key, std::min(sorted, vocabulary))
                       : draws > 0 ? token_by_rejection(context, grouped, chosen, key, draws)
                                   : likeliest_token(context, grouped);
  const Value token = minimum(choice, vocabulary - 1);
  const Value is_sound = abs(flattened(over_groups(ReduceOp::Max, grouped))) < kInfinity;
  const std::array next_cursor{seed, position + 1, where(is_sound, token, -1)};
  return {reshape(token, {1, 1}), position, concat(next_cursor, 0),
          seen | equal(counter(context.graph(), vocabulary), token)};
}

}  // namespace

void add_sampling_operators(Table& table) { table.add("ingot::sample_token", sample_token); }

}  // namespace ingot::ops
