#pragma once

#include <string>
#include <vector>

#include "formats/checkpoint/tree.h"

namespace ingot::checkpoint {

struct NamedValue {
  std::string name;
  ValueId id;
};

/// A tree flattened by path: dict keys, indices and attribute names, joined with dots.
struct Outline {
  /// Names are unique: where two paths read the same, the later one gets "#2".
  std::vector<NamedValue> tensors;
  /// The largest parts that hold no tensor.
  std::vector<NamedValue> others;
  /// Objects with tensors inside.
  std::vector<NamedValue> objects;
  std::vector<std::string> renamed;
};

Outline outline_of(const Tree& tree);

}  // namespace ingot::checkpoint
