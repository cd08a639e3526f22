#include "schedule/likeness.h"

#include <algorithm>

#include "core/hasher.h"

namespace ingot::schedule {

Likeness::Likeness(const Plan& plan, std::span<const Kernel* const> kernels) {
  Hasher hasher;
  // A buffer goes by when it was first seen, and by what a device can know of it.
  const auto add_use = [&](auto use) {
    if (use.buffer >= 0) {
      const auto place = std::find(buffers_.begin(), buffers_.end(), use.buffer) - buffers_.begin();
      if (place == std::ssize(buffers_)) buffers_.push_back(use.buffer);
      const Buffer& buffer = plan.buffers[use.buffer];
      hasher.add(buffer.kind, buffer.dtype, buffer.element_count);
      use.buffer = static_cast<BufferId>(place);
    }
    hasher.add(use);
  };
  for (const Kernel* kernel : kernels) {
    // By name, so that a new field has to be thought of here.
    const auto& [algorithm, extents, body, stores, quantization, unseen_stage, unseen_origins] = *kernel;
    hasher.add(algorithm, extents, quantization, body.size(), stores.size());
    for (ExprId id = 0; id < body.size(); ++id) add_use(body[id]);
    for (const Store& store : stores) add_use(store);
  }
  digest_ = hasher.digest();
}

BufferId Likeness::counterpart(const Likeness& model, BufferId buffer) const {
  return buffers_.at(std::find(model.buffers_.begin(), model.buffers_.end(), buffer) -
                     model.buffers_.begin());
}

}  // namespace ingot::schedule
