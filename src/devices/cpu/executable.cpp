#include "devices/cpu/executable.h"

#include <algorithm>
#include <chrono>

#include "core/cancellation.h"
#include "core/fail.h"
#include "core/thread_pool.h"
#include "devices/cpu/backend.h"
#include "devices/cpu/kernels/compiled_kernel.h"

namespace ingot::cpu {
namespace {

using schedule::Buffer;

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const schedule::Plan& plan, std::vector<std::shared_ptr<const Storage>> constants,
                const CompileOptions& options)
      : buffers_(plan.buffers), addresses_(buffers_.size()), constants_(std::move(constants)) {
    for (std::size_t id = 0; id < buffers_.size(); ++id) {
      if (buffers_[id].kind != Buffer::Kind::Constant) continue;
      addresses_[id] = static_cast<std::byte*>(constants_[buffers_[id].slot]->address);
    }
    const CompileContext context{plan, addresses_, select_simd(), pool_.thread_count()};
    std::size_t scratch_bytes = 0;
    for (const schedule::Kernel& kernel : plan.kernels) {
      std::unique_ptr<CompiledKernel> compiled = compile_kernel(kernel, context);
      const int64_t workers = std::min<int64_t>(compiled->task_count(), context.thread_count);
      scratch_bytes = std::max<std::size_t>(scratch_bytes, workers * compiled->scratch_bytes());
      steps_.push_back({std::move(compiled), checking_operators(plan, kernel)});
    }
    scratch_ = open(0).allocate(scratch_bytes);
    // The next plan of a method will ask for the same constants, which would have to be made again.
    if (!options.shapes_vary) release_packed_constants(plan);
  }

  void run(const Bindings& bindings) override {
    bind(bindings);
    for (const Step& step : steps_) {
      if (&step != steps_.data()) stop_if_cancelled();
      run_step(step);
    }
  }

  int launch_count() const override { return static_cast<int>(steps_.size()); }

  std::vector<double> profile(const Bindings& bindings) override {
    bind(bindings);
    std::vector<double> times;
    times.reserve(steps_.size());
    for (const Step& step : steps_) {
      const auto start = std::chrono::steady_clock::now();
      run_step(step);
      times.push_back(
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
    return times;
  }

 private:
  struct Step {
    std::unique_ptr<CompiledKernel> compiled;
    std::string operators;  // for the message about an index out of range
  };

  static std::string checking_operators(const schedule::Plan& plan, const schedule::Kernel& kernel) {
    bool checks = false;
    for (schedule::ExprId id = 0; id < kernel.body.size(); ++id) {
      checks = checks || kernel.body[id].kind == schedule::Expr::Kind::Checked;
    }
    std::string names;
    for (const int origin : kernel.origins) {
      if (checks && origin >= 0) names += (names.empty() ? " in " : ", ") + plan.origins[origin];
    }
    return names;
  }

  void release_packed_constants(const schedule::Plan& plan) {
    std::vector<std::shared_ptr<const Storage>> still_read(constants_.size());
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      for (const schedule::BufferId id : steps_[i].compiled->buffers_read(plan.kernels[i])) {
        const Buffer& buffer = buffers_[id];
        if (buffer.kind == Buffer::Kind::Constant) still_read[buffer.slot] = constants_[buffer.slot];
      }
    }
    constants_ = std::move(still_read);
  }

  void bind(const Bindings& bindings) {
    for (std::size_t id = 0; id < buffers_.size(); ++id) {
      const Buffer& buffer = buffers_[id];
      void* address = addresses_[id];
      switch (buffer.kind) {
        case Buffer::Kind::Input: address = bindings.inputs[buffer.slot]; break;
        case Buffer::Kind::Output: address = bindings.outputs[buffer.slot]; break;
        case Buffer::Kind::State: address = bindings.states[buffer.slot]; break;
        case Buffer::Kind::Temporary:
          address = static_cast<std::byte*>(bindings.arena.front()) + buffer.offset;
          break;
        case Buffer::Kind::Constant: break;
      }
      addresses_[id] = static_cast<std::byte*>(address);
    }
  }

  void run_step(const Step& step) {
    const CompiledKernel& compiled = *step.compiled;
    auto* const scratch = static_cast<std::byte*>(scratch_->address);
    LaunchState launch{.buffers = addresses_};
    pool_.run(compiled.task_count(), [&](int64_t task, int worker) {
      compiled.run(launch, task, scratch + worker * compiled.scratch_bytes());
    });
    if (launch.has_fault) {
      fail("index {} is out of range for a dimension of size {}{}; check the indices among the inputs",
           launch.faulty_index, launch.faulty_extent, step.operators);
    }
  }

  ThreadPool& pool_ = ThreadPool::shared();
  std::vector<Buffer> buffers_;
  std::vector<std::byte*> addresses_;
  std::vector<std::shared_ptr<const Storage>> constants_;
  std::vector<Step> steps_;
  std::shared_ptr<const Storage> scratch_;
};

}  // namespace

std::unique_ptr<Executable> compile_plan(const schedule::Plan& plan,
                                         std::vector<std::shared_ptr<const Storage>> constants,
                                         const CompileOptions& options) {
  return std::make_unique<CpuExecutable>(plan, std::move(constants), options);
}

}  // namespace ingot::cpu
