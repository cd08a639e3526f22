#include "ir/weight.h"

#include "core/fail.h"
#include "ir/graph.h"

namespace ingot::ir {
namespace {

/// Depends neither on the order of the nodes nor on those that the output does not need.
Digest structure_digest(const Graph& recipe) {
  std::vector<Digest> digests;
  digests.reserve(recipe.size());
  for (NodeId id = 0; id < recipe.size(); ++id) {
    std::string text = to_string(recipe[id].op) + ':' + to_string(recipe[id].type);
    for (const NodeId operand : recipe[id].operands) text += digests[operand].hex();
    digests.push_back(Digest::of(text));
  }
  return digests[recipe.outputs.front()];
}

}  // namespace

std::shared_ptr<const Weight> Weight::view(TensorType type, const std::byte* bytes,
                                           std::shared_ptr<const void> owner) {
  const Digest identity =
      Digest::of(fmt::format("view {} {}", reinterpret_cast<std::uintptr_t>(bytes), type.byte_count()));
  return std::make_shared<Weight>(Weight{std::move(type), identity, bytes, std::move(owner)});
}

std::shared_ptr<const Weight> Weight::own(TensorType type, std::vector<std::byte> bytes) {
  if (bytes.size() != type.byte_count()) {
    fail("{} takes {} bytes, not {}", to_string(type), type.byte_count(), bytes.size());
  }
  // Hashed twice, so that no content can pose as the text behind another kind of identity.
  const Digest identity = Digest::of("own " + Digest::of(bytes.data(), bytes.size()).hex());
  const auto owner = std::make_shared<std::vector<std::byte>>(std::move(bytes));
  return std::make_shared<Weight>(Weight{std::move(type), identity, owner->data(), owner});
}

std::shared_ptr<const Weight> Weight::derive(Graph recipe) {
  if (!recipe.inputs.empty() || !recipe.states.empty() || recipe.outputs.size() != 1) {
    fail("a weight's recipe must have one output and no input or state");
  }
  Weight weight{recipe[recipe.outputs.front()].type, structure_digest(recipe)};
  weight.recipe = std::make_shared<Graph>(std::move(recipe));
  return std::make_shared<Weight>(std::move(weight));
}

}  // namespace ingot::ir
