#pragma once

#include <memory>
#include <span>

#include "devices/cpu/vm/machine.h"
#include "schedule/plan.h"

namespace ingot::cpu {

/// A kernel compiled for the CPU, as independent tasks. How the work is cut into tasks never changes a
/// result.
class CompiledKernel {
 public:
  virtual ~CompiledKernel() = default;
  /// `scratch` has scratch_bytes() and is this thread's alone.
  virtual void run(LaunchState& launch, int64_t task, std::byte* scratch) const = 0;
  /// Fills LaunchState::shared. All of these tasks end before the first of `run` begins.
  virtual void prepare(LaunchState& /*launch*/, int64_t /*task*/, std::byte* /*scratch*/) const {}

  int64_t preparing_task_count() const { return preparing_task_count_; }
  std::size_t shared_bytes() const { return shared_bytes_; }
  int64_t task_count() const { return task_count_; }
  std::size_t scratch_bytes() const { return layout_.size(); }

 protected:
  /// Splits `count` equal items into tasks, each long enough to be worth handing to another thread.
  void share_out(int64_t count, double cycles_each, int thread_count, int64_t tasks_per_thread = 8);
  /// The first item of a task, and so the end of the one before.
  int64_t first_item(int64_t task) const {
    return item_count_ / task_count_ * task + std::min(task, item_count_ % task_count_);
  }

  ScratchLayout layout_;
  int64_t preparing_task_count_ = 0;
  std::size_t shared_bytes_ = 0;

 private:
  int64_t item_count_ = 1;
  int64_t task_count_ = 1;
};

enum class Packing : std::uint8_t { None, FloatPanels, NibblePanels, BytePanels };

/// What the kernels of one plan are compiled with. Their own sizes are constants by then.
struct CompileContext {
  const schedule::Plan& plan;
  SizeValues sizes;
  const Simd& simd;
  int thread_count;
  /// As CompileOptions has it.
  bool rounds_activations;
  /// What the kernel will find in LaunchState::packed.
  Packing packing = Packing::None;
};

/// Whether the data decides where several elements go, so that two threads might write one place.
bool scatters(const schedule::Kernel& kernel);

/// For Map and Reduce.
std::unique_ptr<CompiledKernel> compile_loops(const schedule::Kernel& kernel, const CompileContext& context);
/// Null unless each reduction is a product of a quantised matrix and a vector.
std::unique_ptr<CompiledKernel> compile_quantized_products(const schedule::Kernel& kernel,
                                                           const CompileContext& context);
std::unique_ptr<CompiledKernel> compile_contraction(const schedule::Kernel& kernel,
                                                    const CompileContext& context);
std::unique_ptr<CompiledKernel> compile_integer_contraction(const schedule::Kernel& kernel,
                                                            const CompileContext& context);
std::unique_ptr<CompiledKernel> compile_attention(const schedule::Kernel& kernel,
                                                  const CompileContext& context);
std::unique_ptr<CompiledKernel> compile_scan(const schedule::Kernel& kernel, const CompileContext& context);
std::unique_ptr<CompiledKernel> compile_sort(const schedule::Kernel& kernel, const CompileContext& context);
std::unique_ptr<CompiledKernel> compile_accumulate(const schedule::Kernel& kernel,
                                                   const CompileContext& context);

std::unique_ptr<CompiledKernel> compile_kernel(const schedule::Kernel& kernel, const CompileContext& context);

}  // namespace ingot::cpu
