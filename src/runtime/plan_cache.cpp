#include "runtime/plan_cache.h"

#include <algorithm>

namespace ingot::runtime {

std::shared_ptr<const PlanCache::Entry> PlanCache::find(std::span<const Tensor> inputs,
                                                        std::span<const Scalar> probed) {
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const auto& entry) {
    return std::equal(probed.begin(), probed.end(), entry->probed.begin(), entry->probed.end()) &&
           std::equal(inputs.begin(), inputs.end(), entry->inputs.begin(), entry->inputs.end(), has_type);
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return entries_.front();
}

std::shared_ptr<const PlanCache::Entry> PlanCache::add(Entry entry) {
  entries_.push_front(std::make_shared<const Entry>(std::move(entry)));
  if (entries_.size() > kCapacity) entries_.pop_back();
  return entries_.front();
}

}  // namespace ingot::runtime
