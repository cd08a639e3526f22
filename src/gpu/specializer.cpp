#include "gpu/specializer.h"

#include <numeric>

#include "core/hasher.h"

namespace ingot::gpu {

Specializer* Specializer::of(const CompileOptions& options) {
  if (!options.shapes_vary || options.history == nullptr) return nullptr;
  if (*options.history == nullptr) *options.history = std::make_unique<Specializer>();
  return static_cast<Specializer*>(options.history->get());
}

Context Specializer::context_for(const schedule::Plan& plan, const Target& target) {
  std::vector<KernelHistory>& histories = histories_[plan.kernels.size()];
  histories.resize(plan.kernels.size());
  for (std::size_t i = 0; i < histories.size(); ++i) {
    for (int variable = 0; variable < schedule::kVariableCount; ++variable) {
      ExtentHistory& history = histories[i][variable];
      const int64_t extent = plan.kernels[i].extents[variable];
      if (history.first == 0) history.first = extent;
      history.varies |= extent != history.first;
      history.granule = std::gcd(history.granule, extent);
    }
  }
  return {plan, target, true, histories};
}

void Specializer::mark_arguments(Code& code, std::size_t site) {
  std::set<int64_t> present;
  for (const Size& size : code.sizes) present.insert(size.value);
  std::set<int64_t>& steady = steady_values_.try_emplace(site, present).first->second;
  std::erase_if(steady, [&](int64_t value) { return !present.contains(value); });

  const Digest form = Hasher().add(code.nodes, code.statements, code.variables).digest();
  const auto [entry, is_new] = seen_.try_emplace({site, form}, code.sizes);
  for (std::size_t slot = 0; slot < code.sizes.size(); ++slot) {
    Size& first = entry->second[slot];
    // Code of a new form has no earlier sizes to compare with, so the other forms at its site stand in.
    first.is_argument |= is_new ? !steady.contains(first.value) : first.value != code.sizes[slot].value;
    code.sizes[slot].is_argument = first.is_argument;
  }
}

}  // namespace ingot::gpu
