#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ingot/checkpoint.h"

namespace ingot::checkpoint {

struct Pickled {
  std::string bytes;
  /// The key of each is its index.
  std::vector<std::shared_ptr<const Storage>> storages;
  /// A frozenset was written as a set.
  bool thawed_a_set = false;
};

/// Uses protocol 2, and for tensors and plain values only what torch.load(weights_only=True) accepts.
Pickled pickle(const Tree& tree, const SaveOptions& options);

}  // namespace ingot::checkpoint
