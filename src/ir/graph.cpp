#include "ir/graph.h"

#include "core/fail.h"
#include "core/limits.h"

namespace ingot::ir {
namespace {

template <class Integers>
std::size_t hash_integers(std::size_t seed, const Integers& values) {
  for (const auto value : values) seed = hash_combine(seed, value);
  return hash_combine(seed, values.size());
}

/// Covers the attributes in which many nodes with the same operands and type can differ.
struct AttributeHash {
  std::size_t operator()(const op::Input& input) const { return input.index; }
  std::size_t operator()(const op::State& state) const { return state.index; }
  std::size_t operator()(const op::Constant& constant) const { return constant.weight->identity.low; }
  std::size_t operator()(const op::Full& full) const { return full.value.bits(); }
  std::size_t operator()(const op::Elementwise& apply) const { return static_cast<std::size_t>(apply.op); }
  std::size_t operator()(const op::Permute& permute) const { return hash_integers(0, permute.order); }
  std::size_t operator()(const op::Slice& slice) const { return hash_combine(slice.start, slice.step << 8); }
  std::size_t operator()(const op::Pad& pad) const { return hash_integers(pad.fill.bits(), pad.before); }
  std::size_t operator()(const auto& /*other*/) const { return 0; }
};

}  // namespace

NodeId Graph::add(Op op, std::vector<NodeId> operands, TensorType type) {
  if (type.rank() > kMaxRank) fail_unsupported("{} has more than {} dims", to_string(type), kMaxRank);
  type.element_count();  // throws for an impossible shape

  std::size_t hash = hash_combine(op.index(), static_cast<std::uint64_t>(type.dtype) << 8);
  hash = hash_combine(hash, std::visit(AttributeHash{}, op));
  hash = hash_integers(hash_integers(hash, operands), type.shape);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    const Node& node = nodes_[entry->second];
    if (node.op == op && node.operands == operands && node.type == type) return entry->second;
  }
  if (size() >= limits::kNodes) fail_unsupported("the graph has more than {} primitives", limits::kNodes);
  nodes_.push_back({std::move(op), std::move(operands), std::move(type), current_origin});
  by_hash_.emplace(hash, size() - 1);
  return size() - 1;
}

}  // namespace ingot::ir
