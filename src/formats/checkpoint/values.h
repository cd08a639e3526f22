#pragma once

#include <map>
#include <string>

#include "ingot/checkpoint_tree.h"

namespace ingot::checkpoint {

/// The tensor's values, row-major on the CPU with its negation and conjugation applied. It is the tensor
/// itself if that needs no change.
Tensor host_values(const TensorValue& value);

/// Throws if making tensors row-major would take far more than the storages that they view.
void check_expansion(std::size_t row_major_bytes, std::size_t storage_bytes);

/// The entry of a map_location table that applies to `tag`, or null.
template <class T>
const T* find_location(const std::map<std::string, T>& table, const std::string& tag) {
  for (const std::string& spelling : {tag, tag + ":0", tag.substr(0, tag.find(':'))}) {
    const auto found = table.find(spelling);
    if (found != table.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace ingot::checkpoint
