#include "devices/cpu/kernels/packed_weights.h"

#include <map>
#include <mutex>

#include "core/fail.h"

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

/// Equal wherever the panels of the same weights would be. Nothing if their sizes vary.
std::optional<std::string> panels_key(const schedule::Kernel& kernel, const Simd& simd) {
  using namespace schedule;
  const ExprId right = kernel.as<Contraction>().right;
  Body body;
  Substitution(kernel.body, body)(right);
  const bool varies = (kernel.body.variables(right) & 1U << kBatch) != 0;
  const Sizes extents{varies ? kernel.extents[kBatch] : Size(1), kernel.extents[kColumn],
                      kernel.extents[kDepth]};
  if (!are_constant(extents)) return std::nullopt;
  std::string text = fmt::format("{} {}", simd.name, to_string(extents));
  for (ExprId id = 0; id < body.size(); ++id) {
    const Expr& expr = body[id];
    text += fmt::format(";{} {} {} {} {} {} {} {} {}", static_cast<int>(expr.kind), name_of(expr.dtype),
                        static_cast<int>(expr.op), expr.operands[0], expr.operands[1], expr.operands[2],
                        expr.literal.bits(), to_string(expr.index), expr.extent);
  }
  return text;
}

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
  weights->identity = digest;
  index.add(digest, weights);
  return weights;
}

std::shared_ptr<const PackedWeights> shared_right_operand(
    const std::string& layout, const schedule::Kernel& kernel, const CompileContext& context,
    const std::function<PackedWeights(const schedule::Kernel&)>& make) {
  const auto sources = fixed_sources_of(kernel, kernel.as<schedule::Contraction>().right, context.plan);
  const std::optional<std::string> key = sources ? panels_key(kernel, context.simd) : std::nullopt;
  if (!key) return nullptr;
  return shared_packing(layout + *key, sources.value(), [&] {
    return make(kernel.has_constant_sizes() ? kernel : kernel.at(context.sizes));
  });
}

}  // namespace ingot::cpu
