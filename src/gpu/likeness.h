#pragma once

#include <span>
#include <vector>

#include "core/digest.h"
#include "gpu/writers/context.h"

namespace ingot::gpu {

/// All that a writer can see of some kernels, apart from which buffers they use. The layers of a model
/// are mostly alike, and writing one of them is far quicker than writing each.
class Likeness {
 public:
  Likeness(const Context& context, std::span<const schedule::Kernel* const> kernels);

  const Digest& digest() const { return digest_; }
  /// The buffer that has here the role of `buffer` in `model`, which has the same digest.
  schedule::BufferId counterpart(const Likeness& model, schedule::BufferId buffer) const;

 private:
  Digest digest_;
  /// In order of first use.
  std::vector<schedule::BufferId> buffers_;
};

}  // namespace ingot::gpu
