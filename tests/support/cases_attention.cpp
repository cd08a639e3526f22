#include <cmath>

#include "support/case_list.h"

namespace ingot::testing {
namespace {

using ir::ElementOp;
using ir::Value;

enum class Masking : std::uint8_t {
  None,
  Causal,     // the last query sees every key
  Cache,      // the keys up to a position that an input holds
  Bias,       // finite, from an input
  Keep,       // scores replaced by 0
  EmptyRows,  // scattered, with rows that see nothing and give 0
  Window,     // causal, and no further back than 90 keys
  Padding,    // the lowest float16 on each head's last keys, and on all keys of one query
  NanRows,    // likewise, giving NaN
  Bounded,    // between two places that inputs give for each row, which may leave nothing
};

struct AttentionCase {
  const char* name;
  int64_t heads;
  int64_t heads_per_key;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  Masking masking;
};

Value bias_from(Value visible) {
  const Value zero = ir::full(*visible.graph, {kF32, {}}, 0);
  return ir::select(visible, zero, ir::full_like(zero, lowest_value(kF32)));
}

Value make_bias(Sample& s, const AttentionCase& c) {
  const Value query = ir::iota(s.graph, {c.queries, c.keys}, 0);
  const Value key = ir::iota(s.graph, {c.queries, c.keys}, 1);
  switch (c.masking) {
    case Masking::Causal: return bias_from(ir::apply(ElementOp::Le, {key, query + (c.keys - c.queries)}));
    case Masking::Cache:
      return bias_from(ir::apply(ElementOp::Le, {key, query + s.input_of(kI64, {1}, {c.keys / 2})}));
    case Masking::Window:
      return bias_from(ir::apply(ElementOp::And, {ir::apply(ElementOp::Le, {key, query}),
                                                  ir::apply(ElementOp::Lt, {query, key + 90})}));
    case Masking::Bounded: {
      const Value low = s.input_of(kI64, {c.queries, 1}, {-5, 0, 127, 128, 200, 299, 400});
      const Value high = s.input_of(kI64, {c.queries, 1}, {0, 128, 129, int64_t{1} << 40, 256, -3});
      const bool is_strict = c.queries % 2 == 0;
      const ElementOp below = is_strict ? ElementOp::Lt : ElementOp::Le;
      return bias_from(
          ir::apply(ElementOp::And, {ir::apply(below, {low, key}), ir::apply(below, {key, high})}));
    }
    case Masking::Padding: {
      const Value filled = s.input_of(kI64, {c.heads, 1, 1}, {c.keys / 3, c.keys - 1});
      const Value sees =
          ir::apply(ElementOp::And, {ir::apply(ElementOp::Lt, {key, filled}),
                                     ir::apply(ElementOp::Ne, {query, ir::full_like(query, 5)})});
      return ir::select(sees, ir::full(s.graph, {kF32, {}}, 0), ir::full(s.graph, {kF32, {}}, -65504));
    }
    case Masking::Bias: return s.input(kF32, {c.heads, c.queries, c.keys}, 3);
    case Masking::EmptyRows:
    case Masking::NanRows:
      return bias_from(ir::apply(ElementOp::And, {s.input(DType::Bool, {c.queries, c.keys}),
                                                  s.input_of(DType::Bool, {c.queries, 1}, {1, 0, 1})}));
    default: return ir::full(s.graph, {kF32, {}}, 0);
  }
}

/// Keys or values, of which several heads share one.
Value shared_heads(Sample& s, DType dtype, const AttentionCase& c, int64_t depth) {
  const int64_t groups = c.heads / c.heads_per_key;
  const Value stored = s.input(dtype, {groups, 1, c.keys, depth});
  return ir::reshape(ir::expand(stored, {groups, c.heads_per_key, c.keys, depth}), {c.heads, c.keys, depth});
}

void build_attention(Sample& s, DType dtype, const AttentionCase& c) {
  // Queries and results lie by token, as they do between projections.
  const Value query = ir::transpose(s.input(dtype, {c.queries, c.heads, c.depth}, 4), 0, 1);
  const Value key = shared_heads(s, dtype, c, c.depth);
  const Value value = shared_heads(s, dtype, c, c.value_depth);
  const Value keep = c.masking == Masking::Keep ? s.input(DType::Bool, {c.queries, c.keys})
                                                : ir::full(s.graph, {DType::Bool, {}}, true);
  const ir::op::Attention options{1 / std::sqrt(static_cast<double>(c.depth)),
                                  c.masking == Masking::EmptyRows};
  s.expect(ir::transpose(ir::attention(query, key, value, keep, make_bias(s, c), options), 0, 1),
           accumulated(dtype));
}

}  // namespace

void add_attention_cases(CaseList& list) {
  list.begin_family("attention");
  const std::vector<AttentionCase> cases{
      {"decode", 6, 3, 1, 300, 64, 64, Masking::Cache},
      {"decode with wide heads", 2, 1, 1, 1100, 128, 128, Masking::None},
      {"decode with odd heads", 3, 1, 1, 45, 23, 37, Masking::Bias},
      {"one key", 2, 1, 1, 1, 32, 32, Masking::None},
      {"three queries", 4, 2, 3, 130, 32, 32, Masking::EmptyRows},
      {"two queries with kept scores", 2, 1, 2, 70, 40, 40, Masking::Keep},
      {"encoder", 2, 1, 70, 70, 64, 64, Masking::None},
      {"prefill", 2, 2, 137, 137, 32, 32, Masking::Causal},
      {"prefill into a cache", 2, 1, 20, 270, 64, 64, Masking::Cache},
      {"wide heads", 1, 1, 65, 129, 128, 128, Masking::Bias},
      {"unequal heads", 2, 1, 33, 50, 80, 48, Masking::Causal},
      {"odd heads", 3, 1, 19, 35, 13, 21, Masking::Keep},
      {"empty rows", 2, 1, 17, 140, 32, 32, Masking::EmptyRows},
      {"rows of NaN", 1, 1, 9, 20, 32, 32, Masking::NanRows},
      {"very wide heads", 2, 1, 71, 90, 272, 264, Masking::Causal},
      {"decode with very wide heads", 2, 2, 1, 1600, 576, 512, Masking::Cache}};
  for (const AttentionCase& c :
       {AttentionCase{"long cache", 8, 4, 1, 2048, 32, 32, Masking::Cache},
        {"long cache with a ragged end", 6, 3, 2, 1541, 16, 24, Masking::Bias},
        {"long cache and a prompt", 2, 1, 70, 1003, 32, 32, Masking::Cache},
        {"long causal prompt", 1, 1, 400, 400, 16, 16, Masking::Causal},
        {"long padded texts", 2, 1, 140, 450, 16, 24, Masking::Padding},
        {"long rows strictly between bounds", 1, 1, 42, 300, 16, 16, Masking::Bounded},
        {"long prompt with empty rows", 1, 1, 17, 320, 16, 16, Masking::EmptyRows},
        {"long cache with empty rows", 1, 1, 3, 1600, 16, 16, Masking::EmptyRows},
        {"long cache with rows of NaN", 2, 2, 3, 1600, 16, 16, Masking::NanRows}}) {
    list.add(c.name, {kF16}, [c](Sample& s, DType dtype) { build_attention(s, dtype, c); });
  }
  for (const AttentionCase& c :
       {AttentionCase{"long prompt with a window", 2, 2, 420, 420, 16, 16, Masking::Window},
        {"long rows between bounds", 1, 1, 43, 300, 16, 16, Masking::Bounded},
        {"long text with wide heads", 1, 1, 20, 300, 256, 200, Masking::None}}) {
    list.add(c.name, {kF32, kF16}, [c](Sample& s, DType dtype) { build_attention(s, dtype, c); });
  }
  for (const AttentionCase& c : cases) {
    list.add(c.name, {kF32, kF16}, [c](Sample& s, DType dtype) { build_attention(s, dtype, c); });
  }
  for (const AttentionCase& c : {cases[0], cases[10]}) {
    list.add(c.name, {kBF16, kF64}, [c](Sample& s, DType dtype) { build_attention(s, dtype, c); });
  }
  list.add("written out", {kF32, kF16}, [](Sample& s, DType dtype) {
    const Value scores =
        ir::matmul_transposed(s.input(dtype, {3, 29, 32}), s.input(dtype, {3, 41, 32})) * 0.25;
    const Value weights = ir::softmax(scores + s.input(dtype, {29, 41}), 2);
    s.expect(ir::matmul_transposed(weights, ir::transpose(s.input(dtype, {3, 41, 32}), 1, 2)),
             accumulated(dtype));
  });
}

}  // namespace ingot::testing
