#include "ir/graph.h"

#include <algorithm>

#include "core/fail.h"
#include "core/limits.h"

namespace ingot::ir {
namespace {

template <class Integers>
std::size_t hash_integers(std::size_t seed, const Integers& values) {
  for (const Size value : values) seed = hash_combine(seed, value.hash());
  return hash_combine(seed, values.size());
}

/// Covers the attributes in which many nodes with the same operands and type can differ.
struct AttributeHash {
  std::size_t operator()(const op::Input& input) const { return input.index; }
  std::size_t operator()(const op::State& state) const { return state.index; }
  std::size_t operator()(const op::Constant& constant) const { return constant.weight->identity.low; }
  std::size_t operator()(const op::Full& full) const { return full.value.bits(); }
  std::size_t operator()(const op::Extent& extent) const { return extent.value.hash(); }
  std::size_t operator()(const op::Elementwise& apply) const { return static_cast<std::size_t>(apply.op); }
  std::size_t operator()(const op::Permute& permute) const { return hash_integers(0, permute.order); }
  std::size_t operator()(const op::Slice& slice) const {
    return hash_combine(slice.start.hash(), slice.step << 8);
  }
  std::size_t operator()(const op::Pad& pad) const { return hash_integers(pad.fill.bits(), pad.before); }
  std::size_t operator()(const auto& /*other*/) const { return 0; }
};

std::size_t node_hash(const Op& op, const std::vector<NodeId>& operands, const ValueType& type) {
  std::size_t hash = hash_combine(op.index(), static_cast<std::uint64_t>(type.dtype) << 8);
  hash = hash_combine(hash, std::visit(AttributeHash{}, op));
  return hash_integers(hash_integers(hash, operands), type.shape);
}

}  // namespace

NodeId Graph::add(Op op, std::vector<NodeId> operands, ValueType type) {
  if (type.rank() > kMaxRank) fail_unsupported("{} has more than {} dims", to_string(type), kMaxRank);
  type.element_count();  // throws for an impossible shape

  int filed = 0;
  const auto find_under = [&](std::size_t key) -> std::optional<NodeId> {
    for (auto [entry, end] = by_hash_.equal_range(key); entry != end; ++entry, ++filed) {
      const Node& node = nodes_[entry->second];
      if (node.operands == operands && node.op == op && is_same_type(node.type, type)) return entry->second;
    }
    return std::nullopt;
  };
  // The first few users of a node are filed under its id. That part of the table was touched a moment ago,
  // where a hash would miss the processor's caches at every step of a large graph.
  constexpr int kMostUnderOneId = 4;
  std::size_t key = 0;
  if (!operands.empty()) {
    key = *std::max_element(operands.begin(), operands.end());
    if (const std::optional<NodeId> equal = find_under(key)) return *equal;
  }
  if (operands.empty() || filed >= kMostUnderOneId) {
    key = node_hash(op, operands, type);
    if (const std::optional<NodeId> equal = find_under(key)) return *equal;
  }
  if (size() >= limits::kNodes) fail_unsupported("the graph has more than {} primitives", limits::kNodes);
  nodes_.push_back({std::move(op), std::move(operands), std::move(type), current_origin});
  by_hash_.emplace(key, size() - 1);
  return size() - 1;
}

}  // namespace ingot::ir
