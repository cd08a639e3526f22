#include "devices/cpu/routines/routine.h"

#include <algorithm>

namespace ingot::cpu {

void Routine::share_out(int64_t count, double cycles_each, int thread_count) {
  // Below this a task is not worth handing to another core. Several tasks a thread even out their speeds.
  constexpr double kLeastTaskCycles = 12000;
  constexpr int64_t kTasksPerThread = 8;
  const int64_t most = thread_count == 1 ? 1 : std::min(count, thread_count * kTasksPerThread);
  const double worth = static_cast<double>(count) * cycles_each / kLeastTaskCycles;
  item_count_ = count;
  task_count_ = static_cast<int64_t>(std::clamp(worth, 1.0, static_cast<double>(most)));
}

bool scatters(const schedule::Kernel& kernel) {
  bool found = false;
  for (const schedule::Store& store : kernel.stores) {
    store.index.for_each_atom([&](const schedule::Atom& atom) {
      found = found || (atom.kind == schedule::Atom::Kind::Computed && kernel.body.variables(atom.id) != 0);
    });
  }
  return found;
}

std::unique_ptr<Routine> compile_routine(const schedule::Kernel& kernel, const Target& target) {
  if (kernel.is<schedule::Contraction>()) return compile_contraction(kernel, target);
  if (kernel.is<schedule::Attention>()) return compile_attention(kernel, target);
  if (kernel.is<schedule::Scan>()) return compile_scan(kernel, target);
  if (kernel.is<schedule::Sort>()) return compile_sort(kernel, target);
  if (kernel.is<schedule::Accumulate>()) return compile_accumulate(kernel, target);
  std::unique_ptr<Routine> quantized = compile_quantized_products(kernel, target);
  return quantized ? std::move(quantized) : compile_loops(kernel, target);
}

}  // namespace ingot::cpu
