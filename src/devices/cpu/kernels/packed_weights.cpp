#include "devices/cpu/kernels/packed_weights.h"

#include <map>
#include <mutex>

namespace ingot::cpu {
namespace {

/// Finds the packed weights that some plan still holds.
class PackedWeightsIndex {
 public:
  std::shared_ptr<const PackedWeights> find(Digest digest) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(digest);
    return entry == entries_.end() ? nullptr : entry->second.lock();
  }

  void add(Digest digest, const std::shared_ptr<const PackedWeights>& weights) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size() + 1;
    }
    entries_[digest] = weights;
  }

 private:
  std::mutex mutex_;
  std::map<Digest, std::weak_ptr<const PackedWeights>> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace

std::optional<WeightSources> fixed_sources_of(const schedule::Kernel& kernel, schedule::ExprId value,
                                              const schedule::Plan& plan) {
  using schedule::Expr;
  schedule::Body body;
  schedule::Substitution(kernel.body, body)(value);
  WeightSources sources;
  for (schedule::ExprId id = 0; id < body.size(); ++id) {
    const Expr& expr = body[id];
    // An index out of range must fail the call, not the compilation.
    if (expr.kind == Expr::Kind::Checked) return std::nullopt;
    if (!expr.extent.is_constant() || !expr.index.has_constant_sizes()) return std::nullopt;
    if (expr.kind != Expr::Kind::Load) continue;
    const schedule::Buffer& buffer = plan.buffers[expr.buffer];
    if (buffer.kind != schedule::Buffer::Kind::Constant) return std::nullopt;
    sources.push_back(plan.constants[buffer.slot]);
  }
  return sources;
}

std::shared_ptr<const PackedWeights> shared_packing(std::string key, const WeightSources& sources,
                                                    const std::function<PackedWeights()>& make) {
  static PackedWeightsIndex index;
  for (const auto& source : sources) key += source->identity.hex();
  const Digest digest = Digest::of(key);
  if (auto known = index.find(digest)) return known;
  const auto weights = std::make_shared<PackedWeights>(make());
  weights->sources = sources;
  index.add(digest, weights);
  return weights;
}

}  // namespace ingot::cpu
