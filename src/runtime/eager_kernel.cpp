#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "core/device_use.h"
#include "core/fail.h"
#include "core/fork.h"
#include "core/memory_limit.h"
#include "ingot_internal/eager.h"
#include "runtime/planner.h"
#include "runtime/queue.h"

namespace ingot::runtime {
namespace {

using schedule::Buffer;

constexpr const char* kEagerContext = "ingot";

/// How a plan uses one of its inputs.
struct InputUse {
  std::size_t bytes = 0;
  bool is_read = false;
  /// The only output may lie exactly on it.
  bool may_be_overwritten = false;
};

std::vector<InputUse> input_uses(const SizedGraph& sized, bool is_gpu) {
  const schedule::Plan& plan = sized.graph->plan;
  // A GPU's thread reads the elements that it writes before it writes them. The CPU works a tile at a time.
  const bool is_one_map = is_gpu && plan.kernels.size() == 1 && plan.kernels[0].is<schedule::Map>() &&
                          plan.kernels[0].stores.size() == 1;
  std::vector<InputUse> uses;
  for (const ValueType& type : plan.inputs)
    uses.push_back({type.at(sized.sizes).byte_count(), false, is_one_map});
  for (const schedule::Kernel& kernel : plan.kernels) {
    for (schedule::ExprId id = 0; id < kernel.body.size(); ++id) {
      const schedule::Expr& load = kernel.body[id];
      if (load.kind != schedule::Expr::Kind::Load || plan.buffers[load.buffer].kind != Buffer::Kind::Input)
        continue;
      InputUse& use = uses[plan.buffers[load.buffer].slot];
      const schedule::Store& store = kernel.stores[0];
      use.is_read = true;
      use.may_be_overwritten &=
          load.index == store.index && size_of(load.dtype) == size_of(plan.buffers[store.buffer].dtype);
    }
  }
  return uses;
}

/// Places for single elements on their way from the host. They are used in turn, so that kernels in the queue
/// keep theirs.
class Mailbox {
 public:
  /// Hold the mutex from `make_room` until the kernel has been started.
  void* post(Device device, const void* element, std::size_t bytes) {
    if (!slots_) slots_ = device.backend().allocate_mailbox(kSlots * kBindingAlignment);
    void* const slot = static_cast<std::byte*>(slots_->address) + next_++ * kBindingAlignment;
    device.backend().upload(slot, element, bytes);
    return slot;
  }
  void make_room(Device device, std::size_t count) {
    if (count > kSlots) fail_unsupported("it takes over {} numbers from the host", kSlots);
    if (next_ + count <= kSlots) return;
    Queue::finish(device);
    next_ = 0;
  }

  static Mailbox& on(Device device) {
    static auto& adding = *new std::mutex;
    static auto& boxes = *new std::map<const Backend*, Mailbox>;
    const std::scoped_lock lock(adding);
    return boxes[&device.backend()];
  }

  std::mutex mutex;

 private:
  static constexpr std::size_t kSlots = 4096;
  std::shared_ptr<const Storage> slots_;
  std::size_t next_ = 0;
};

class BareKernel final : public EagerKernel {
 public:
  BareKernel(Planner::Match match, EagerFunction::Places places)
      : sized_(std::make_shared<const SizedGraph>(match.plan->graph, std::move(match.sizes))),
        device_(sized_->graph->device),
        is_gpu_(device_.backend().capabilities().is_gpu),
        memory_(EagerMemory::on(device_)),
        places_(std::move(places)),
        uses_(input_uses(*sized_, is_gpu_)),
        may_be_queued_(sized_->executable->is_one_submission() && !sized_->executable->can_fail()) {
    if (places_.on_host.size() != uses_.size())
      fail("it has {} inputs, not {}", uses_.size(), places_.on_host.size());
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      if (!is_posted(i)) continue;
      if (uses_[i].bytes > kBindingAlignment)
        fail("input {} is on the host, and has more than one element", i);
      ++posted_count_;
    }
  }

  ~BareKernel() override {
    // In a forked child, freeing could wait for threads that are not there, or harm the parent.
    if (was_forked_in_a_call() || is_lost_to_fork(device_))
      std::ignore = new (std::nothrow) std::shared_ptr(std::move(sized_));
  }

  const std::vector<TensorType>& outputs() const override { return sized_->outputs; }

  void run(void* const* inputs, void* const* outputs) override {
    const ForkBarrier barrier;
    usable_backend(device_);
    const std::scoped_lock lock(mutex_);
    reporting_exhaustion(kEagerContext,
                         [&] { in_context(kEagerContext, [&] { run_locked(inputs, outputs); }); });
  }

 private:
  struct Copy {
    void* target;
    const void* source;
    std::size_t bytes;
  };

  static bool is_aligned(const void* address) {
    return std::bit_cast<std::uintptr_t>(address) % kBindingAlignment == 0;
  }
  static bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
    const auto first = std::bit_cast<std::uintptr_t>(a);
    const auto second = std::bit_cast<std::uintptr_t>(b);
    return first < second + b_bytes && second < first + a_bytes;
  }
  bool is_posted(std::size_t input) const {
    return is_gpu_ && places_.on_host[input] && uses_[input].is_read;
  }

  bool is_writable_in_place(void* output, std::size_t bytes) const {
    if (!is_aligned(output) || sized_->outputs.size() > places_.new_outputs + 1) return false;
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      const InputUse& use = uses_[i];
      const bool is_harmless = !use.is_read || (use.may_be_overwritten && inputs_[i] == output);
      if (!is_harmless && overlap(output, bytes, inputs_[i], use.bytes)) return false;
    }
    return true;
  }

  void run_locked(void* const* inputs, void* const* outputs) {
    // Dropping them on return is safe, since whoever gets them next comes later in the queue.
    std::vector<std::shared_ptr<const Storage>> borrowed;
    const auto borrow = [&](std::size_t bytes) {
      return borrowed.emplace_back(memory_.allocate(bytes))->address;
    };
    std::vector<Copy> before;
    std::vector<Copy> after;

    std::unique_lock<std::mutex> posting;
    Mailbox* const mailbox = posted_count_ > 0 ? &Mailbox::on(device_) : nullptr;
    if (mailbox != nullptr) {
      posting = std::unique_lock(mailbox->mutex);
      mailbox->make_room(device_, posted_count_);
    }
    inputs_.assign(inputs, inputs + uses_.size());
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      const std::size_t bytes = uses_[i].bytes;
      if (mailbox != nullptr && is_posted(i)) {
        inputs_[i] = mailbox->post(device_, inputs[i], bytes);
      } else if (uses_[i].is_read && !is_aligned(inputs[i])) {
        before.push_back({inputs_[i] = borrow(bytes), inputs[i], bytes});
      }
    }
    outputs_.assign(outputs, outputs + sized_->outputs.size());
    for (std::size_t i = places_.new_outputs; i < outputs_.size(); ++i) {
      const std::size_t bytes = sized_->outputs[i].byte_count();
      if (!is_writable_in_place(outputs[i], bytes))
        after.push_back({outputs[i], outputs_[i] = borrow(bytes), bytes});
    }
    arena_.clear();
    for (const std::size_t bytes : sized_->memory.blocks)
      arena_.push_back(bytes > 0 ? borrow(bytes) : nullptr);

    const Bindings bindings{.inputs = inputs_, .outputs = outputs_, .arena = arena_, .shares_fence = true};
    if (!before.empty()) copy_when_idle(before);
    if (may_be_queued_ && after.empty()) {
      Queue::of(device_).start({.executable = {sized_, sized_->executable.get()}, .bare = &bindings},
                               kEagerContext);
      return;
    }
    Queue::finish(device_);
    sized_->executable->run(bindings);
    if (!after.empty()) copy_when_idle(after);
  }

  void copy_when_idle(std::span<const Copy> copies) const {
    Queue::finish(device_);
    for (const Copy& copy : copies) device_.backend().copy(copy.target, copy.source, copy.bytes);
  }

  std::shared_ptr<const SizedGraph> sized_;
  Device device_;
  bool is_gpu_;
  EagerMemory& memory_;
  EagerFunction::Places places_;
  std::vector<InputUse> uses_;
  bool may_be_queued_;
  std::size_t posted_count_ = 0;
  /// It guards the executable and the addresses.
  std::mutex mutex_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<void*> arena_;
};

class PlannedFunction final : public EagerFunction {
 public:
  PlannedFunction(ops::Function function, Device device)
      : planner_(std::make_unique<Planner>(formats::Routine{std::move(function)},
                                           std::make_shared<ConstantCache>(device), Precision::Default,
                                           /*may_cut=*/false)) {}

  ~PlannedFunction() override {
    if (was_forked_in_a_call() || is_lost_to_fork(planner_->device())) std::ignore = planner_.release();
  }

  std::shared_ptr<EagerKernel> at(std::span<const TensorType> inputs, Places places) override {
    const ForkBarrier barrier;
    usable_backend(planner_->device());
    const auto refuse_probe = [](const Planner::Match&) { fail_unsupported("a shape depends on the data"); };
    return reporting_exhaustion(kEagerContext, [&] {
      return in_context(kEagerContext, [&] {
        Planner::Match match = planner_->make(inputs, {}, refuse_probe);
        if (!match.plan->graph->plan.states.empty()) fail_unsupported("it has a state");
        return std::make_shared<BareKernel>(std::move(match), std::move(places));
      });
    });
  }

 private:
  std::unique_ptr<Planner> planner_;
};

}  // namespace

std::shared_ptr<EagerFunction> EagerFunction::load(ops::Function function, Device device) {
  return std::make_shared<PlannedFunction>(std::move(function), device);
}

}  // namespace ingot::runtime
