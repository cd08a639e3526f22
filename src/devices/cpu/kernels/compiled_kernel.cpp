#include "devices/cpu/kernels/compiled_kernel.h"

#include <algorithm>

namespace ingot::cpu {

void CompiledKernel::share_out(int64_t count, double cycles_each, int thread_count,
                               int64_t tasks_per_thread) {
  // Below this a task is not worth handing to another core. Several tasks per thread balance the load.
  constexpr double kLeastTaskCycles = 5000;
  const int64_t most = thread_count == 1 ? 1 : std::min(count, thread_count * tasks_per_thread);
  const double worth = static_cast<double>(count) * cycles_each / kLeastTaskCycles;
  item_count_ = count;
  task_count_ = static_cast<int64_t>(std::clamp(worth, 1.0, static_cast<double>(most)));
  // A few tasks more than threads would take twice as long.
  if (task_count_ > thread_count && task_count_ < count) task_count_ -= task_count_ % thread_count;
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

std::unique_ptr<CompiledKernel> compile_kernel(const schedule::Kernel& kernel,
                                               const CompileContext& context) {
  if (kernel.is<schedule::Contraction>()) {
    const bool has_bytes = context.rounds_activations || kernel.quantization.left_bytes;
    return context.packing == Packing::BytePanels || (context.packing == Packing::NibblePanels && has_bytes)
               ? compile_integer_contraction(kernel, context)
               : compile_contraction(kernel, context);
  }
  if (kernel.is<schedule::Attention>()) return compile_attention(kernel, context);
  if (kernel.is<schedule::Scan>()) return compile_scan(kernel, context);
  if (kernel.is<schedule::Sort>()) return compile_sort(kernel, context);
  if (kernel.is<schedule::Accumulate>()) return compile_accumulate(kernel, context);
  std::unique_ptr<CompiledKernel> quantized = compile_quantized_products(kernel, context);
  return quantized ? std::move(quantized) : compile_loops(kernel, context);
}

}  // namespace ingot::cpu
