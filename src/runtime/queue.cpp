#include "runtime/queue.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "core/cancellation.h"
#include "core/device_use.h"
#include "core/fail.h"
#include "core/fork.h"
#include "core/memory_limit.h"

namespace ingot::runtime {
namespace {

/// A list that only grows, so that looking through it needs no lock.
struct QueueEntry {
  Device device;
  Queue* queue;
  QueueEntry* next;
};
std::atomic<QueueEntry*> first_queue = nullptr;

struct Bytes {
  const std::byte* begin;
  const std::byte* end;
  bool overlaps(const Bytes& other) const { return begin < other.end && other.begin < end; }
};

/// From its first element to its last.
Bytes bytes_under(const Tensor& tensor) {
  std::int64_t span = 1;
  for (std::size_t dim = 0; dim < tensor.shape().size(); ++dim)
    span += (tensor.shape()[dim] - 1) * tensor.strides()[dim];
  const auto* begin = static_cast<const std::byte*>(tensor.data());
  return {begin, tensor.element_count() == 0 ? begin : begin + span * size_of(tensor.dtype())};
}

bool any_overlaps(const std::vector<Tensor>& tensors, const Bytes& bytes) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [&](const Tensor& tensor) { return bytes_under(tensor).overlaps(bytes); });
}

template <class Work>
std::exception_ptr error_of(const std::string& context, const Work& work) {
  try {
    reporting_exhaustion(context, [&] { in_context(context, work); });
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

class CallCancellation final : public CancellationScope {
 public:
  explicit CallCancellation(const StartedCall& call) : call_(call) {}
  bool is_cancelled() override { return call_.is_cancelled; }

 private:
  const StartedCall& call_;
};

}  // namespace

Queue* Queue::find(Device device) {
  for (const QueueEntry* entry = first_queue; entry != nullptr; entry = entry->next) {
    if (entry->device == device) return entry->queue;
  }
  return nullptr;
}

Queue& Queue::of(Device device) {
  if (Queue* known = find(device)) return *known;
  static auto& adding = *new std::mutex;
  const std::scoped_lock lock(adding);
  if (first_queue == nullptr) {
    static constexpr CallWaiter kWaiter{finish, await_calls_using};
    set_call_waiter(kWaiter);
    std::atexit(stop_all_drivers);
  }
  if (find(device) == nullptr) first_queue = new QueueEntry{device, new Queue(device), first_queue};
  return *find(device);
}

/// No kernel may run while the process tears down its libraries.
void Queue::stop_all_drivers() {
  if (was_forked_in_a_call()) return;
  for (const QueueEntry* entry = first_queue; entry != nullptr; entry = entry->next) {
    Queue& queue = *entry->queue;
    Lock lock(queue.mutex_);
    for (const std::shared_ptr<StartedCall>& call : queue.pending_) call->is_cancelled = true;
    queue.changed_.wait(lock, [&] { return !queue.has_driver_; });
  }
}

void Queue::finish(Device device) {
  Queue* const queue = find(device);
  if (queue == nullptr) return;
  const ForkBarrier barrier;
  usable_backend(device);
  Lock lock(queue->mutex_);
  // Only those that are there now: other threads may go on adding theirs.
  if (const std::shared_ptr<StartedCall> last = queue->pending_.empty() ? nullptr : queue->pending_.back())
    queue->wait_until(lock, [&] { return last->is_done; });
  queue->release_finished(lock);
}

void Queue::await_calls_using(const Tensor& tensor, Access access) {
  Queue* const queue = find(tensor.device());
  if (queue == nullptr) return;
  const ForkBarrier barrier;
  usable_backend(tensor.device());
  Lock lock(queue->mutex_);
  const Bytes bytes = bytes_under(tensor);
  const auto found = std::find_if(queue->pending_.rbegin(), queue->pending_.rend(), [&](const auto& call) {
    return any_overlaps(call->bound->outputs, bytes) ||
           (access == Access::Write && any_overlaps(call->bound->inputs, bytes));
  });
  if (found == queue->pending_.rend()) return;
  const std::shared_ptr<StartedCall> last = *found;
  queue->wait_until(lock, [&] { return last->is_done; });
}

std::shared_ptr<StartedCall> Queue::start(BoundCall bound, const std::string& context) {
  const std::shared_ptr<StartedCall> call(
      new StartedCall{*this, context, std::make_unique<BoundCall>(std::move(bound))});
  Executable& executable = *call->bound->executable;
  // A caller's stream orders the call among the caller's own work, so it must have it now.
  const bool is_urgent = call->bound->stream != nullptr || call->bound->bare != nullptr;
  const std::size_t depth = device_.backend().capabilities().queue_depth;
  Lock lock(mutex_);
  const auto has_room = [&] { return pending_.size() < depth && !(is_urgent && driven_count_ > 0); };
  // Asking the device what has finished would take as long as a bare call does.
  if (call->bound->bare == nullptr || !has_room()) wait_until(lock, has_room);
  // So that retiring it cannot fail.
  if (finished_.capacity() <= finished_.size() + pending_.size())
    finished_.reserve(2 * (finished_.size() + pending_.size() + 1));
  pending_.push_back(call);
  try {
    if (is_urgent || (executable.is_one_submission() && driven_count_ == 0)) {
      require_whole(call->bound->states);
      call->fence =
          call->bound->with_bindings([&](const Bindings& bindings) { return executable.start(bindings); });
    } else {
      ++driven_count_;
      if (!has_driver_) start_driver();
    }
  } catch (...) {
    pending_.pop_back();
    throw;
  }
  release_finished(lock);
  return call;
}

std::shared_ptr<StartedCall> Queue::capture(BoundCall bound, const std::string& context) {
  finish(device_);
  require_whole(bound.states);
  const std::shared_ptr<StartedCall> call(
      new StartedCall{*this, context, std::make_unique<BoundCall>(std::move(bound))});
  const std::scoped_lock lock(mutex_);
  call->fence = call->bound->with_bindings(
      [&](const Bindings& bindings) { return call->bound->executable->start(bindings); });
  call->is_captured = call->is_done = true;
  return call;
}

bool Queue::is_done(StartedCall& call) {
  const ForkBarrier barrier;
  usable_backend(device_);
  Lock lock(mutex_);
  retire_reached();
  const bool done = call.is_done;
  release_finished(lock);
  return done;
}

void Queue::wait(StartedCall& call) {
  const ForkBarrier barrier;
  usable_backend(device_);
  Lock lock(mutex_);
  wait_until(lock, [&] { return call.is_done; });
  if (call.is_captured) call.error = error_of(call.context, [&] { call.fence->wait(); });
  call.was_error_seen = true;
  const std::exception_ptr error = call.error;
  release_finished(lock);
  if (error) std::rethrow_exception(error);
}

void Queue::wait_until(Lock& lock, const std::function<bool()>& condition) {
  using namespace std::chrono_literals;
  // Waking from sleep takes as long as a small model runs on a GPU. Software needs the core for itself.
  const auto end_of_spin =
      std::chrono::steady_clock::now() + (device_.backend().is_hardware_gpu() ? 5ms : 0ms);
  for (retire_reached(); !condition(); retire_reached()) {
    if (std::chrono::steady_clock::now() >= end_of_spin) {
      const bool polls_device = !pending_.empty() && pending_.front()->fence != nullptr;
      changed_.wait_for(lock, polls_device ? 100us : 20ms);
    }
    lock.unlock();
    std::this_thread::yield();
    stop_if_cancelled();
    lock.lock();
  }
}

void Queue::retire_reached() {
  while (!pending_.empty() && pending_.front()->fence != nullptr && pending_.front()->fence->is_reached()) {
    StartedCall& call = *pending_.front();
    // An inherited error is the cause of whatever else went wrong.
    const std::exception_ptr own = error_of(call.context, [&] { call.fence->wait(); });
    const std::exception_ptr inherited = inherited_error(*call.bound);
    call.error = inherited ? inherited : own;
    call.fence.reset();
    retire_first();
  }
}

std::exception_ptr Queue::inherited_error(const BoundCall& bound) {
  // Who has seen an error knows what the outputs are worth.
  std::erase_if(spoilt_, [](const Spoilt& output) {
    const std::shared_ptr<StartedCall> call = output.call.lock();
    return output.storage.expired() || (call != nullptr && call->was_error_seen);
  });
  for (const Spoilt& output : spoilt_) {
    if (any_overlaps(bound.inputs, {output.begin, output.end})) return output.error;
  }
  return nullptr;
}

void Queue::retire_first() {
  const std::shared_ptr<StartedCall> call = std::move(pending_.front());
  pending_.pop_front();
  call->is_done = true;
  const BoundCall& bound = *finished_.emplace_back(std::move(call->bound));
  changed_.notify_all();
  std::erase_if(spoilt_, [&](const Spoilt& output) {
    return any_overlaps(bound.outputs, {output.begin, output.end});
  });
  if (!call->error) return;
  for (const Tensor& output : bound.outputs)
    spoilt_.push_back(
        {output.storage(), call, call->error, bytes_under(output).begin, bytes_under(output).end});
}

void Queue::release_finished(Lock& lock) {
  std::vector<std::unique_ptr<BoundCall>> released;
  if (!finished_.empty()) {
    released.assign(std::make_move_iterator(finished_.begin()), std::make_move_iterator(finished_.end()));
    finished_.clear();
  }
  lock.unlock();
}

void Queue::start_driver() {
  // A fork must wait for the driver as it does for a call, so this call lasts until the driver has begun.
  std::atomic<bool> has_begun = false;
  try {
    std::thread([this, &has_begun] {
      const ForkBarrier barrier;
      has_begun = true;
      drive();
    }).detach();
  } catch (const std::system_error& error) {
    --driven_count_;
    fail_device("cannot start a thread for the call: {}", error.what());
  }
  has_driver_ = true;
  while (!has_begun) std::this_thread::yield();
}

void Queue::drive() {
  Lock lock(mutex_);
  for (; driven_count_ > 0; --driven_count_) {
    wait_until(lock, [this] { return pending_.front()->fence == nullptr; });
    StartedCall& call = *pending_.front();
    std::exception_ptr error = inherited_error(*call.bound);
    lock.unlock();
    const auto run = [&] {
      const CallCancellation cancellation(call);
      stop_if_cancelled();
      call.bound->with_bindings([&](const Bindings& bindings) {
        run_on_states(*call.bound->executable, bindings, call.bound->states);
      });
    };
    if (!error) error = error_of(call.context, run);
    lock.lock();
    call.error = error;
    // Only noting the spoilt outputs can fail, for want of memory, and the call has its error anyway.
    error_of({}, [this] { retire_first(); });
  }
  has_driver_ = false;
  changed_.notify_all();
}

}  // namespace ingot::runtime
