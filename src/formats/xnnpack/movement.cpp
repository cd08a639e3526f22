#include <algorithm>
#include <array>

#include "formats/xnnpack/node.h"

namespace ingot::formats::xnnpack {
namespace {

/// Gives the result that `rearrange` makes of the operands in these slots. Integers stay integers if they
/// can.
template <class Rearrange>
void move_elements(const Node& node, const std::vector<int>& slots, Rearrange rearrange) {
  const bool keeps_encoding = !node.bounds && std::all_of(slots.begin(), slots.end(), [&](int slot) {
    return node.values.are_encoded_alike(node.integer(slot), node.result);
  });
  std::vector<ops::VariableId> operands;
  operands.reserve(slots.size());
  for (const int slot : slots)
    operands.push_back(keeps_encoding ? node.values.stored(node.integer(slot)) : node.operand(slot));
  const ops::VariableId result = rearrange(operands);
  if (keeps_encoding) {
    node.values.set_stored(node.result, result);
  } else {
    node.give(result);
  }
}

}  // namespace

void copy(const Node& node) {
  move_elements(node, {0}, [](const auto& operands) { return operands[0]; });
}

void transpose(const Node& node) {
  move_elements(node, {2},
                [&](const auto& operands) { return node.builder.permuted(operands[0], node.integers(1)); });
}

void reshape(const Node& node) {
  Shape shape = node.integers(1);
  std::replace(shape.begin(), shape.end(), 0, -1);
  move_elements(node, {2}, [&](const auto& operands) { return node.builder.reshaped(operands[0], shape); });
}

void slice(const Node& node) {
  const Shape starts = node.integers(1);
  const Shape counts = node.integers(2);
  move_elements(node, {3}, [&](const auto& operands) {
    ops::VariableId x = operands[0];
    const Shape whole = node.builder.type(x).shape;
    for (int dim = 0; dim < std::ssize(whole); ++dim) {
      const int64_t start = checked_at(starts, dim, "offset");
      // A count of 0 means the whole dim.
      const int64_t count = checked_at(counts, dim, "size") == 0 ? whole[dim] : counts[dim];
      if (start + count > whole[dim]) fail("it reaches past the end of dim {} of {}", dim, to_string(whole));
      if (count != whole[dim]) x = node.builder.sliced(x, dim, start, count);
    }
    return x;
  });
}

void pad(const Node& node) {
  const Shape before = node.integers(0);
  const Shape after = node.integers(1);
  Shape amounts;
  for (std::size_t dim = before.size(); dim-- > 0;)
    amounts.insert(amounts.end(), {before[dim], checked_at(after, dim, "padding")});
  node.give(node.builder.apply(node.aten, node.operand(3), {list_argument(amounts), {node.real(2)}}));
}

void concatenate(const Node& node, int count) {
  constexpr std::array kSlots{1, 2, 3, 4, 7};
  move_elements(node, {kSlots.begin(), kSlots.begin() + count}, [&](const auto& operands) {
    Arguments pieces(operands.size());
    for (std::size_t i = 0; i < pieces.size(); ++i) pieces[i].value = operands[i];
    return node.builder.call(node.aten, {{pieces}, {node.integer(0)}}, {node.builder.type(operands[0]).dtype})
        .front();
  });
}

}  // namespace ingot::formats::xnnpack
