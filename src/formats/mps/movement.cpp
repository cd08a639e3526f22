// Nodes that move elements. Those with one source convert afterwards, so that weights stay as they are
// stored.
#include <algorithm>

#include "formats/mps/node.h"

namespace ingot::formats::mps {
namespace {

// clang-format off
namespace moved { enum : std::uint8_t { Input, Output, First, Second, Third, Fourth }; }
// clang-format on

/// A bool index is a mask, or has lost its conversion to int64. It is taken for a mask if it is shaped like
/// the dims of `masked` that it stands at.
ops::Argument index_list(const Node& node, int slot, std::span<const int64_t> masked) {
  std::vector<ops::Argument> indices;
  for (const int64_t id : node.integers(slot)) {
    ops::Argument& index = indices.emplace_back();
    std::size_t dims = 1;
    if (id != -1) {
      const TensorType& type = node.translator.declared(id);
      const bool is_mask = type.dtype == DType::Bool && !masked.empty() &&
                           type.shape.size() <= masked.size() &&
                           std::equal(type.shape.begin(), type.shape.end(), masked.begin());
      index.value = node.translator.read(id, is_mask ? DType::Bool : DType::Int64);
      if (is_mask) dims = type.shape.size();
    }
    masked = masked.subspan(std::min(dims, masked.size()));
  }
  return {std::move(indices)};
}

struct Progression {
  int64_t start;
  int64_t step;
};

/// A Scatter's index is a slice's positions, repeated over the other dims.
std::optional<Progression> progression_along(const ir::Weight& index, int64_t dim) {
  const int64_t count = index.type.element_count();
  if (count == 0) return Progression{0, 1};
  const Bytes bytes(index.bytes, index.type.byte_count());
  const auto at = [&](int64_t position) { return number_at<int64_t>(bytes, position * sizeof(int64_t)); };
  const int64_t extent = index.type.shape[dim];
  const int64_t stride = row_major_strides(index.type.shape)[dim];
  const int64_t first = at(0);
  const int64_t second = extent > 1 ? at(stride) : first;
  if (first != static_cast<std::int32_t>(first) || second != static_cast<std::int32_t>(second))
    return std::nullopt;
  const Progression found{first, extent > 1 ? second - first : 1};
  for (int64_t position = 0; position < count; ++position) {
    if (at(position) != found.start + position / stride % extent * found.step) return std::nullopt;
  }
  return found.step > 0 ? std::optional(found) : std::nullopt;
}

}  // namespace

void with_shape(const Node& node) {
  node.emit({node.operand(moved::Input), node.list(moved::Second)}, moved::Output);
}

void with_integer(const Node& node) {
  node.emit({node.operand(moved::Input), {node.integer(moved::First)}}, moved::Output);
}

void expand(const Node& node) {
  node.emit({node.operand(moved::Input), node.list(moved::Second), {/*implicit=*/false}}, moved::Output);
}

void squeeze(const Node& node) {
  node.emit({node.operand(moved::Input), node.list(moved::First)}, moved::Output);
}

void select(const Node& node) {
  using namespace moved;
  node.emit({node.operand(Input), {node.integer(First)}, {node.integer(Second)}}, Output);
}

void slice(const Node& node) {
  using namespace moved;
  const auto wide = [&](int slot) { return ops::Argument{node.fields.get<int64_t>(slot)}; };
  node.emit({node.operand(Input), wide(First), wide(Second), wide(Third), wide(Fourth)}, Output,
            "a slice with a start but no end loses its start");
}

void concatenate(const Node& node) {
  enum : std::uint8_t { Inputs, Output, Dim };
  std::vector<ops::Argument> pieces;
  for (const int64_t id : node.integers(Inputs))
    pieces.push_back({node.translator.read(id, node.type(Output).dtype)});
  node.emit({{std::move(pieces)}, {node.integer(Dim)}}, Output);
}

void split(const Node& node) {
  enum : std::uint8_t { Input, Outputs, Sizes, Dim };
  const ops::Argument input = node.operand(Input);
  std::vector<ops::VariableId> results;
  for (const int64_t id : node.integers(Outputs)) results.push_back(node.translator.define(id));
  node.translator.emit(node.aten, {input, node.list(Sizes), {node.integer(Dim)}}, std::move(results));
}

void pad(const Node& node) {
  using namespace moved;
  const DType dtype = node.type(Output).dtype;
  node.emit({node.operand(Input, dtype), node.list(First), number_for(node.real(Second), dtype)}, Output);
}

void index_select(const Node& node) {
  using namespace moved;
  node.emit({node.operand(Input), {node.integer(First)}, node.operand(Second, DType::Int64)}, Output);
}

void embedding(const Node& node) {
  enum : std::uint8_t { Weight, Indices, Output };
  // padding_idx and the two flags matter only to gradients.
  node.emit({node.operand(Weight), node.operand(Indices, DType::Int64), {int64_t{-1}}, {false}, {false}},
            Output);
}

void index(const Node& node) {
  enum : std::uint8_t { Input, Indices, Output };
  // Reading through a mask gives a shape that no blob can declare.
  node.emit({node.operand(Input), index_list(node, Indices, {})}, Output);
}

void index_put(const Node& node) {
  enum : std::uint8_t { Input, Indices, Values = 3, Output };
  const DType dtype = node.type(Output).dtype;
  node.emit({node.operand(Input, dtype),
             index_list(node, Indices, node.type(Input).shape),
             node.operand(Values, dtype),
             {/*accumulate=*/false}},
            Output);
}

void scatter(const Node& node) {
  enum : std::uint8_t { Input, Output, Dim, Index, Source };
  const TensorType& type = node.type(Output);
  auto dim = node.fields.get<int64_t>(Dim);
  if (dim < 0) dim += type.rank();
  const int64_t extent = checked_at(type.shape, dim, "dim");
  const Shape& source = node.type(Source).shape;
  const ir::Weight* positions = node.translator.constant(node.integer(Index));
  if (positions == nullptr || positions->type != TensorType{DType::Int64, source} ||
      source.size() != type.shape.size()) {
    refuse_export(
        "its index is not shaped like its source, which happens when slice_scatter has a negative start, "
        "or an earlier one in the same process had the same positions");
  }
  std::vector<ops::Argument> arguments{
      node.operand(Input, type.dtype), node.operand(Source, type.dtype), {dim}};
  const std::optional<Progression> range = progression_along(*positions, dim);
  if (!range) {
    Node general = node;
    general.aten = "aten::scatter.src";
    return general.emit({arguments[0], {dim}, node.operand(Index), arguments[1]}, Output);
  }
  const int64_t start = range->start < 0 ? range->start + extent : range->start;
  arguments.insert(arguments.end(), {{start}, {start + source[dim] * range->step}, {range->step}});
  node.emit(std::move(arguments), Output, "slice_scatter has a negative start");
}

}  // namespace ingot::formats::mps
