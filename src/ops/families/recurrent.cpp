#include "ops/table.h"

namespace ingot::ops {
namespace {

/// One step of a layer: the new hidden state and cell. `from_input` is the input's share of the gates, which
/// one product gives for all steps. Only an LSTM changes its cell, or has a projection.
Values recurrent_step(std::string_view kind, Value from_input, Value hidden, Value cell, Value weight,
                      OptionalValue bias, OptionalValue projection) {
  expect_rank("the gates", from_input, 2, 2);
  expect_rank("the state", hidden, 2, 2);
  const int gate_count = kind == "lstm" ? 4 : kind == "gru" ? 3 : 1;
  const Size width = from_input.size(1) / gate_count;
  from_input = widened(from_input);
  Value from_hidden = matmul_transposed(hidden, weight, from_input.dtype());
  if (bias) from_hidden = from_hidden + widened(*bias);
  const auto gate_of = [&](Value gates, int index) { return slice(gates, 1, width * index, width); };
  const auto gate = [&](int index) { return gate_of(from_input, index) + gate_of(from_hidden, index); };

  if (kind == "tanh") return {tanh(gate(0)), cell};
  if (kind == "relu") return {maximum(gate(0), 0), cell};
  if (kind == "gru") {
    const Value proposed = tanh(gate_of(from_input, 2) + sigmoid(gate(0)) * gate_of(from_hidden, 2));
    return {proposed + sigmoid(gate(1)) * (widened(hidden) - proposed), cell};
  }
  if (kind != "lstm") fail("'{}' is no kind of recurrent layer", kind);
  const Value new_cell = sigmoid(gate(1)) * widened(cell) + sigmoid(gate(0)) * tanh(gate(2));
  const Value output = sigmoid(gate(3)) * tanh(new_cell);
  return {projection ? matmul_transposed(cast(output, projection->dtype()), *projection) : output, new_cell};
}

/// Linear attention whose memory [batch, heads, key, value] fades by `decay`, for each head or for each
/// element of a key, and then moves what it recalls for a token's key towards that token's value. Several
/// heads of the queries may read one memory.
Values gated_delta_rule(Value queries, Value keys, Value values, Value decay, Value rates, Value memory) {
  constexpr int64_t kMostTokens = 1024;
  for (const Value operand : {queries, keys, values, memory}) expect_rank("each input", operand, 4, 4);
  expect_rank("the decay", decay, 3, 4);
  expect_rank("beta", rates, 3, 3);
  const Size heads = bounded("the number of heads", keys.size(1), 1);
  const int64_t tokens = bounded("the number of tokens", keys.size(2), 1);
  if (tokens > kMostTokens)
    fail_unsupported("it takes up to {} tokens in a call, not {}", kMostTokens, tokens);
  if (decay.rank() == 3) decay = unsqueeze(decay, 3);
  const Value grouped =
      reshape(queries, {queries.size(0), heads, queries.size(1) / heads, tokens, keys.size(3)});
  Values outputs;
  for (int64_t token = 0; token < tokens; ++token) {
    const auto row_of = [&](Value x) { return slice(x, 2, token, 1); };
    const Value key = transpose(row_of(keys), 2, 3);
    memory = memory * transpose(row_of(decay), 2, 3);
    const Value recalled = reduce(ReduceOp::Sum, memory * key, {2});
    memory = memory + key * ((row_of(values) - recalled) * row_of(unsqueeze(rates, 3)));
    const Value query = transpose(slice(grouped, 3, token, 1), 3, 4);
    outputs.push_back(reduce(ReduceOp::Sum, unsqueeze(memory, 2) * query, {3}));
  }
  return {reshape(concat(outputs, 3), {queries.size(0), queries.size(1), tokens, values.size(3)}), memory};
}

}  // namespace

void add_recurrent_operators(Table& table) {
  table.add("ingot::recurrent_step", recurrent_step);
  table.add("llama::gated_delta_rule llama::channelwise_gated_delta_rule", gated_delta_rule);
}

}  // namespace ingot::ops
