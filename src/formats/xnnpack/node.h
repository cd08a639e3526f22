#pragma once

#include "formats/xnnpack/values.h"

namespace ingot::formats::xnnpack {

/// One node's table, read by slot, and the ATen operator that its kind stands for.
struct Node {
  Builder& builder;
  Values& values;
  FlatTable fields;
  /// The bounds of the activation that was fused into it, if one was.
  std::optional<FlatTable> bounds;
  std::string_view aten;
  /// The id of its first result.
  int64_t result = 0;
  std::uint32_t flags = 0;

  int64_t integer(int slot) const { return fields.get<std::uint32_t>(slot); }
  double real(int slot) const { return fields.get<float>(slot); }
  Shape integers(int slot) const { return fields.numbers<std::uint32_t>(slot); }
  /// This slot and the next, which hold something for the height and for the width.
  ops::Argument pair(int slot) const { return list_argument({integer(slot), integer(slot + 1)}); }

  /// The real numbers of the value whose id is in `slot`, in the dtype that the node computes in.
  ops::VariableId operand(int slot) const { return values.real(integer(slot), values.real_dtype(result)); }
  ops::Argument optional_operand(int slot) const {
    return integer(slot) == kNoValue ? ops::Argument{} : ops::Argument{operand(slot)};
  }
  /// Clamps the real numbers to the bounds, and encodes them as the result.
  void give(ops::VariableId computed) const;
};

/// Appends the calls for one entry of Payload::nodes.
void translate_node(Builder& builder, Values& values, const FlatTable& entry);

// layers.cpp
void fully_connected(const Node& node);
void batched_product(const Node& node);
void attention(const Node& node);
void convolution(const Node& node);
void depthwise_convolution(const Node& node);
void transposed_convolution(const Node& node);
void max_pool(const Node& node);
void average_pool(const Node& node);
void global_average_pool(const Node& node);
void argmax_pool(const Node& node);
void resize_bilinear(const Node& node);

// movement.cpp
void copy(const Node& node);
void transpose(const Node& node);
void reshape(const Node& node);
void slice(const Node& node);
void pad(const Node& node);
void concatenate(const Node& node, int count);

}  // namespace ingot::formats::xnnpack
