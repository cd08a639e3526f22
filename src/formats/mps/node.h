#pragma once

#include "formats/mps/translator.h"

namespace ingot::formats::mps {

/// One node's table, read by slot, and the ATen operator that its kind stands for.
struct Node {
  Translator& translator;
  FlatTable fields;
  /// The bounds that the enclosing entry holds for a Clamp.
  FlatTable bounds;
  std::string_view aten;

  int64_t integer(int slot) const { return fields.get<std::int32_t>(slot); }
  double real(int slot) const { return fields.get<float>(slot); }
  bool flag(int slot) const { return fields.get<bool>(slot); }
  Shape integers(int slot) const { return fields.numbers<std::int32_t>(slot); }
  ops::Argument list(int slot) const { return list_argument(integers(slot)); }

  // The rest take the slot of a value's id.
  const TensorType& type(int slot) const { return translator.declared(integer(slot)); }
  ops::Argument operand(int slot) const { return {translator.read(integer(slot))}; }
  ops::Argument operand(int slot, DType dtype) const { return {translator.read(integer(slot), dtype)}; }
  ops::Argument optional_operand(int slot, DType dtype) const {
    return integer(slot) == -1 ? ops::Argument{} : operand(slot, dtype);
  }
  void emit(std::vector<ops::Argument> arguments, int result, std::string_view suspect = {}) const {
    translator.emit(aten, std::move(arguments), {translator.define(integer(result))}, suspect);
  }
};

/// Attributes are all float32, and ATen wants an integer beside an integer tensor.
ops::Argument number_for(double value, DType dtype);

// arithmetic.cpp
void unary(const Node& node);
void predicate(const Node& node);
void relu(const Node& node);
void gelu(const Node& node);
void leaky_relu(const Node& node);
void hardtanh(const Node& node);
void clamp(const Node& node);
void binary(const Node& node);
void binary_with_alpha(const Node& node);
void divide(const Node& node);
void compare(const Node& node);
void where(const Node& node);
void cast(const Node& node);
void full(const Node& node);
void arange(const Node& node);

// layers.cpp
void softmax(const Node& node);
void mean(const Node& node);
void matmul(const Node& node);
void addmm(const Node& node);
void convolution(const Node& node);
void depthwise_convolution(const Node& node);
void max_pool(const Node& node);
void average_pool(const Node& node);
void batch_norm(const Node& node);
void layer_norm(const Node& node);
void dequantize(const Node& node);

// movement.cpp
void with_shape(const Node& node);
void with_integer(const Node& node);
void expand(const Node& node);
void squeeze(const Node& node);
void select(const Node& node);
void slice(const Node& node);
void concatenate(const Node& node);
void split(const Node& node);
void pad(const Node& node);
void index_select(const Node& node);
void embedding(const Node& node);
void index(const Node& node);
void index_put(const Node& node);
void scatter(const Node& node);

}  // namespace ingot::formats::mps
