#pragma once

#include <span>
#include <vector>

#include "core/digest.h"
#include "schedule/plan.h"

namespace ingot::schedule {

/// All that a device can see of some kernels, apart from which buffers they use. The layers of a model
/// are mostly alike, and compiling one of them is far quicker than compiling each.
class Likeness {
 public:
  Likeness(const Plan& plan, std::span<const Kernel* const> kernels);

  const Digest& digest() const { return digest_; }
  /// In order of first use.
  const std::vector<BufferId>& buffers() const { return buffers_; }
  /// The buffer that has here the role of `buffer` in `model`, which has the same digest.
  BufferId counterpart(const Likeness& model, BufferId buffer) const;

 private:
  Digest digest_;
  std::vector<BufferId> buffers_;
};

}  // namespace ingot::schedule
