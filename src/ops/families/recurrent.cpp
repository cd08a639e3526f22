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

}  // namespace

void add_recurrent_operators(Table& table) { table.add("ingot::recurrent_step", recurrent_step); }

}  // namespace ingot::ops
