#include "devices/cpu/executable.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <mutex>
#include <utility>

#include "core/cancellation.h"
#include "core/fail.h"
#include "core/sizes/trace.h"
#include "core/thread_pool.h"
#include "devices/cpu/backend.h"
#include "devices/cpu/kernels/byte_panels.h"
#include "devices/cpu/kernels/nibble_matrix.h"
#include "devices/cpu/kernels/panels.h"
#include "schedule/likeness.h"

namespace ingot::cpu {
namespace {

using schedule::Buffer;

/// One for each group of kernels that are alike.
using CompiledKernels = std::vector<std::shared_ptr<const CompiledKernel>>;

/// How one of a plan's kernels is run.
struct Step {
  std::size_t group;
  /// Each buffer that the group's first kernel names, and this kernel's own in its place.
  std::vector<std::pair<schedule::BufferId, schedule::BufferId>> buffers;
  std::vector<std::shared_ptr<const PackedWeights>> packed;
};

/// Bytecode is quick to build and quickest with constant sizes, so the groups whose sizes vary are built for
/// each call's own.
class CpuPlan final : public CompiledPlan {
 public:
  CpuPlan(schedule::Plan plan, std::vector<std::shared_ptr<const Storage>> constants, SizeValues traced,
          bool rounds_activations)
      : plan_(std::move(plan)),
        constants_(std::move(constants)),
        addresses_(plan_.buffers.size()),
        rounds_activations_(rounds_activations) {
    for (std::size_t id = 0; id < addresses_.size(); ++id) {
      if (plan_.buffers[id].kind != Buffer::Kind::Constant) continue;
      addresses_[id] = static_cast<std::byte*>(constants_[plan_.buffers[id].slot]->address);
    }
    std::map<Digest, std::size_t> group_with;
    for (const schedule::Kernel& kernel : plan_.kernels) {
      const schedule::Likeness likeness(plan_, std::array{&kernel});
      const auto [entry, is_new] = group_with.try_emplace(likeness.digest(), groups_.size());
      Step step{entry->second};
      const Packing packing = pack(kernel, context_at(traced), step);
      if (is_new) groups_.push_back({&kernel, likeness, has_fixed_sizes(kernel), packing});
      for (std::size_t i = 0; i < likeness.buffers().size(); ++i)
        step.buffers.emplace_back(groups_[step.group].likeness.buffers()[i], likeness.buffers()[i]);
      steps_.push_back(std::move(step));
    }
  }

  std::unique_ptr<Executable> instantiate(SizeValues sizes,
                                          const schedule::MemoryLayout& memory) const override;

  const schedule::Plan& plan() const { return plan_; }
  /// Of each buffer that is a constant.
  const std::vector<std::byte*>& addresses() const { return addresses_; }

  const std::vector<Step>& steps() const { return steps_; }

  CompiledKernels kernels_at(SizeValues sizes) const {
    std::unique_lock lock(mutex_);
    CompiledKernels kernels = latest_;
    if (!kernels.empty() && std::ranges::equal(sizes, latest_sizes_)) return kernels;
    lock.unlock();
    kernels.resize(groups_.size());
    CompileContext context = context_at(sizes);
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      const Group& group = groups_[i];
      if (group.is_fixed && kernels[i]) continue;
      context.packing = group.packing;
      kernels[i] = group.is_fixed ? compile_kernel(*group.first, context)
                                  : compile_kernel(group.first->at(sizes), context);
    }
    std::vector<int64_t> own_sizes(sizes.begin(), sizes.end());
    CompiledKernels kept = kernels;
    lock.lock();
    latest_sizes_.swap(own_sizes);
    latest_.swap(kept);
    return kernels;
  }

 private:
  struct Group {
    const schedule::Kernel* first;
    schedule::Likeness likeness;
    bool is_fixed;
    Packing packing;
  };

  CompileContext context_at(SizeValues sizes) const {
    return {plan_, sizes, simd_, ThreadPool::shared().thread_count(), rounds_activations_};
  }

  Packing pack(const schedule::Kernel& kernel, const CompileContext& context, Step& step) const {
    for (const NibbleMatrix& matrix : nibble_matrices_of(kernel, context)) {
      step.packed.push_back(matrix.pack(addresses_));
      if (kernel.quantization.left_bytes) step.packed.push_back(matrix.sum_columns(*step.packed.back()));
    }
    if (!step.packed.empty()) return Packing::NibblePanels;
    if (auto panels = pack_byte_panels(kernel, context, addresses_)) {
      step.packed.push_back(std::move(panels));
      return Packing::BytePanels;
    }
    if (auto panels = pack_float_panels(kernel, context, addresses_))
      step.packed.push_back(std::move(panels));
    return step.packed.empty() ? Packing::None : Packing::FloatPanels;
  }

  bool has_fixed_sizes(const schedule::Kernel& kernel) const {
    const std::vector<schedule::BufferId> read = kernel.buffers_read();
    return kernel.has_constant_sizes() && std::all_of(read.begin(), read.end(), [&](schedule::BufferId id) {
             return plan_.buffers[id].element_count.is_constant();
           });
  }

  schedule::Plan plan_;
  std::vector<std::shared_ptr<const Storage>> constants_;
  std::vector<std::byte*> addresses_;
  bool rounds_activations_;
  std::vector<Group> groups_;
  std::vector<Step> steps_;
  const Simd& simd_ = select_simd();
  mutable std::mutex mutex_;
  mutable CompiledKernels latest_;
  mutable std::vector<int64_t> latest_sizes_;
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(std::shared_ptr<const CpuPlan> compiled, SizeValues sizes,
                const schedule::MemoryLayout& memory)
      : compiled_(std::move(compiled)),
        plan_(compiled_->plan()),
        kernels_(compiled_->kernels_at(sizes)),
        offsets_(memory.offsets),
        addresses_(compiled_->addresses()),
        stand_ins_(kMostInBatch * addresses_.size()) {
    std::size_t scratch_bytes = 0;
    for (std::size_t first = 0; first < plan_.kernels.size(); first = batches_.back().end) {
      const Batch& batch = batches_.emplace_back(batch_from(first, kMostInBatch));
      const int64_t workers = std::min<int64_t>(batch.task_count, pool_.thread_count());
      scratch_bytes =
          std::max<std::size_t>(scratch_bytes, batch.shared_bytes + workers * batch.scratch_bytes);
    }
    scratch_ = open(0).allocate(scratch_bytes);
  }

  void run(const Bindings& bindings) override {
    bind(bindings);
    for (const Batch& batch : batches_) {
      if (batch.first > 0) stop_if_cancelled();
      run_batch(batch);
    }
  }

  int launch_count() const override { return static_cast<int>(plan_.kernels.size()); }

  std::vector<double> profile(const Bindings& bindings) override {
    bind(bindings);
    std::vector<double> times;
    times.reserve(plan_.kernels.size());
    for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      run_batch(batch_from(i, 1));
      times.push_back(
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
    return times;
  }

 private:
  static constexpr std::size_t kMostInBatch = 4;

  /// Kernels whose tasks go to the threads together.
  struct Batch {
    std::size_t first;
    std::size_t end;
    int64_t task_count = 0;
    int64_t preparing_task_count = 0;
    std::size_t scratch_bytes = 0;
    std::size_t shared_bytes = 0;
  };

  const CompiledKernel& kernel_at(std::size_t index) const {
    return *kernels_[compiled_->steps()[index].group];
  }

  /// Joins those of one stage that would each leave threads idle, unless they are too short to hand over.
  Batch batch_from(std::size_t first, std::size_t most) const {
    const auto is_narrow = [&](std::size_t index) {
      return kernel_at(index).task_count() > 1 && kernel_at(index).task_count() < pool_.thread_count();
    };
    Batch batch{first, first};
    do {
      batch.task_count += kernel_at(batch.end).task_count();
      batch.scratch_bytes = std::max(batch.scratch_bytes, kernel_at(batch.end).scratch_bytes());
      batch.preparing_task_count += kernel_at(batch.end).preparing_task_count();
      batch.shared_bytes += kernel_at(batch.end).shared_bytes();
      ++batch.end;
    } while (batch.end < std::min(plan_.kernels.size(), first + most) &&
             plan_.kernels[batch.end].stage == plan_.kernels[first].stage && is_narrow(first) &&
             is_narrow(batch.end));
    return batch;
  }

  void bind(const Bindings& bindings) {
    for (std::size_t id = 0; id < addresses_.size(); ++id) {
      const Buffer& buffer = plan_.buffers[id];
      void* address = addresses_[id];
      switch (buffer.kind) {
        case Buffer::Kind::Input: address = bindings.inputs[buffer.slot]; break;
        case Buffer::Kind::Output: address = bindings.outputs[buffer.slot]; break;
        case Buffer::Kind::State: address = bindings.states[buffer.slot]; break;
        case Buffer::Kind::Temporary:
          address = static_cast<std::byte*>(bindings.arena.front()) + offsets_[id];
          break;
        case Buffer::Kind::Constant: break;
      }
      addresses_[id] = static_cast<std::byte*>(address);
    }
  }

  void run_batch(const Batch& batch) {
    std::array<LaunchState, kMostInBatch> launches;
    auto* scratch = static_cast<std::byte*>(scratch_->address);
    for (std::size_t i = 0; i < batch.end - batch.first; ++i) {
      const Step& step = compiled_->steps()[batch.first + i];
      const std::span buffers = std::span(stand_ins_).subspan(i * addresses_.size(), addresses_.size());
      for (const auto& [named, own] : step.buffers) buffers[named] = addresses_[own];
      launches[i].buffers = buffers;
      launches[i].packed = step.packed;
      if (const std::size_t bytes = kernel_at(batch.first + i).shared_bytes(); bytes > 0)
        launches[i].shared = std::exchange(scratch, scratch + bytes);
    }
    const auto run_all = [&](int64_t count, auto count_of, auto work) {
      pool_.run(count, [&](int64_t task, int worker) {
        std::size_t index = batch.first;
        for (; task >= (kernel_at(index).*count_of)(); ++index) task -= (kernel_at(index).*count_of)();
        (kernel_at(index).*work)(launches[index - batch.first], task, scratch + worker * batch.scratch_bytes);
      });
    };
    run_all(batch.preparing_task_count, &CompiledKernel::preparing_task_count, &CompiledKernel::prepare);
    run_all(batch.task_count, &CompiledKernel::task_count, &CompiledKernel::run);
    for (std::size_t index = batch.first; index < batch.end; ++index)
      report_fault(launches[index - batch.first], index);
  }

  void report_fault(const LaunchState& launch, std::size_t index) const {
    if (!launch.has_fault) return;
    std::string operators;
    for (const int origin : plan_.kernels[index].origins) {
      if (origin >= 0) operators += (operators.empty() ? " in " : ", ") + plan_.origins[origin];
    }
    fail("index {} is out of range for a dimension of size {}{}; check the indices among the inputs",
         launch.faulty_index, launch.faulty_extent, operators);
  }

  ThreadPool& pool_ = ThreadPool::shared();
  std::shared_ptr<const CpuPlan> compiled_;
  const schedule::Plan& plan_;
  CompiledKernels kernels_;
  std::vector<Batch> batches_;
  std::vector<std::size_t> offsets_;
  std::vector<std::byte*> addresses_;
  /// For each running kernel, its addresses under the numbers that its group was compiled with.
  std::vector<std::byte*> stand_ins_;
  std::shared_ptr<const Storage> scratch_;
};

std::unique_ptr<Executable> CpuPlan::instantiate(SizeValues sizes,
                                                 const schedule::MemoryLayout& memory) const {
  return std::make_unique<CpuExecutable>(std::static_pointer_cast<const CpuPlan>(shared_from_this()), sizes,
                                         memory);
}

}  // namespace

std::shared_ptr<const CompiledPlan> compile_plan(const schedule::Plan& plan,
                                                 std::vector<std::shared_ptr<const Storage>> constants,
                                                 const CompileOptions& options) {
  const SizeTrace* const trace = options.trace;
  return std::make_shared<const CpuPlan>(plan, std::move(constants),
                                         trace != nullptr ? trace->traced_values() : std::vector<int64_t>{},
                                         options.rounds_activations);
}

}  // namespace ingot::cpu
