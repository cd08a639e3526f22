#pragma once

#include "ingot_internal/function.h"

namespace ingot::ops {

/// Whether it assigns its first argument, as "aten::add_" does.
inline bool is_in_place(const Call& call) { return call.name.ends_with('_') && !call.name.ends_with("__"); }

inline bool is_loop(const Call& call) { return call.name == "ingot::do_while"; }
inline bool is_branch(const Call& call) { return call.name == "ingot::if"; }
inline bool is_assignment(const Call& call) { return call.name == "ingot::assign"; }
/// What a reader makes of a scan's or a map's results: `(row, position) -> stack` puts the row behind those
/// that the stack has, or at position 0 starts it afresh.
inline constexpr std::string_view kAppendRow = "ingot::append_row";

/// Calls `visit` with each variable among the arguments, lists included, in order.
template <class Visit>
void for_each_variable(const std::vector<Argument>& arguments, const Visit& visit) {
  for (const Argument& argument : arguments) {
    if (const auto* id = std::get_if<VariableId>(&argument.value)) visit(*id);
    if (const auto* list = std::get_if<std::vector<Argument>>(&argument.value))
      for_each_variable(*list, visit);
  }
}

/// The arguments that it may assign. This must name every use of Context::overwrite.
inline std::vector<VariableId> overwritten_arguments(const Call& call) {
  const auto* is_training = call.arguments.size() > 5 ? std::get_if<bool>(&call.arguments[5].value) : nullptr;
  const bool keeps_statistics = call.name == "aten::batch_norm" || call.name == "aten::native_batch_norm" ||
                                call.name == "aten::_native_batch_norm_legit";
  std::vector<std::size_t> positions;
  if (is_in_place(call)) positions = {0};
  if (call.name.starts_with("llama::update_cache")) positions = {1};
  if (call.name == "llama::sdpa_with_kv_cache" ||
      (keeps_statistics && (is_training == nullptr || *is_training)))
    positions = {3, 4};
  std::vector<VariableId> variables;
  for (const std::size_t position : positions) {
    const auto* id =
        position < call.arguments.size() ? std::get_if<VariableId>(&call.arguments[position].value) : nullptr;
    if (id != nullptr) variables.push_back(*id);
  }
  return variables;
}

}  // namespace ingot::ops
