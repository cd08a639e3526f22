#pragma once

#include <functional>
#include <optional>

#include "formats/checkpoint/bytes.h"
#include "formats/checkpoint/tree.h"

namespace ingot::checkpoint {

/// Gives meaning to the parts of a pickle that are not Python's own types. Either may be empty.
struct PickleHooks {
  /// The value that a persistent id stands for.
  std::function<ValueId(ValueId id)> resolve;
  /// The value of a call, or nothing to keep it as an Object.
  std::function<std::optional<ValueId>(ValueId callable, ValueId arguments)> call;
};

/// Bounds the bytes that a pickle duplicates by naming one value many times.
class CopyBudget {
 public:
  explicit CopyBudget(std::size_t pickle_size);
  void spend(std::size_t bytes);

 private:
  std::size_t left_;
};

/// Adds the pickle at `cursor` to `tree` and moves past it. Looks nothing up and runs nothing.
ValueId unpickle(ByteCursor& cursor, Tree& tree, const PickleHooks& hooks = {});

}  // namespace ingot::checkpoint
