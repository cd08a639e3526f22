#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/backend.h"

namespace ingot::runtime {

/// The memory for a plan's temporaries, in as many allocations as the device needs.
class Arena {
 public:
  Arena(Backend& backend, std::span<const std::size_t> block_sizes) {
    for (const std::size_t size : block_sizes)
      addresses_.push_back(blocks_.emplace_back(backend.allocate(size))->address);
  }

  bool holds(std::span<const std::size_t> block_sizes) const {
    for (std::size_t i = 0; i < block_sizes.size(); ++i) {
      if (i == blocks_.size() || blocks_[i]->size < block_sizes[i]) return false;
    }
    return true;
  }
  std::span<void* const> addresses() const { return addresses_; }
  std::size_t byte_count() const {
    std::size_t bytes = 0;
    for (const auto& block : blocks_) bytes += block->size;
    return bytes;
  }

 private:
  std::vector<std::shared_ptr<const Storage>> blocks_;
  std::vector<void*> addresses_;
};

}  // namespace ingot::runtime
