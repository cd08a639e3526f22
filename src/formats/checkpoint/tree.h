#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ingot/checkpoint_tree.h"

namespace ingot::checkpoint {

constexpr std::size_t index_of(ValueId id) { return static_cast<std::size_t>(id); }

/// Null if the value is something else.
template <class T>
const T* get_if(const Tree& tree, ValueId id) {
  return std::get_if<T>(&tree[id]);
}

bool is_global(const Tree& tree, ValueId id, std::string_view module, std::string_view name);
std::vector<ValueId> children_of(const Value& value);
/// Marks what the root reaches. Throws if that is nested too deeply, so later walks may recurse.
std::vector<bool> reachable_values(const Tree& tree);
[[noreturn]] void fail_too_deep();

/// A short line in Python's manner.
std::string describe(const Tree& tree, ValueId id);

}  // namespace ingot::checkpoint
