#pragma once

#include "ingot_internal/function.h"

namespace ingot::ops {

/// Whether it assigns its first argument, as "aten::add_" does.
inline bool is_in_place(const Call& call) { return call.name.ends_with('_') && !call.name.ends_with("__"); }

/// Calls `visit` with each variable among the arguments, lists included, in order.
template <class Visit>
void for_each_variable(const std::vector<Argument>& arguments, const Visit& visit) {
  for (const Argument& argument : arguments) {
    if (const auto* id = std::get_if<VariableId>(&argument.value)) visit(*id);
    if (const auto* list = std::get_if<std::vector<Argument>>(&argument.value))
      for_each_variable(*list, visit);
  }
}

}  // namespace ingot::ops
