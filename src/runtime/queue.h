#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "core/call_waiter.h"
#include "runtime/started_call.h"

namespace ingot::runtime {

/// The calls that were started on one device, which run in that order. A GPU is handed a short call at once.
/// Long ones, and all on the CPU, are driven by a thread that lives while there are any, so that they can be
/// cancelled. Safe to use from any thread.
class Queue {
 public:
  /// Made on first use, and never destroyed.
  static Queue& of(Device device);
  /// Waits for every call that was started on the device, and frees what finished calls held. Costs nothing
  /// if none ever was.
  static void finish(Device device);
  /// Waits for the calls that must precede this access to the tensor.
  static void await_calls_using(const Tensor& tensor, Access access);

  std::shared_ptr<StartedCall> start(BoundCall bound, const std::string& context);
  /// Puts it into the graph that its stream is capturing. The result must live as long as that.
  std::shared_ptr<StartedCall> capture(BoundCall bound, const std::string& context);
  bool is_done(StartedCall& call);
  /// Throws its error.
  void wait(StartedCall& call);

 private:
  using Lock = std::unique_lock<std::mutex>;
  /// An output that a failed call left unwritten.
  struct Spoilt {
    std::weak_ptr<const Storage> storage;
    std::weak_ptr<StartedCall> call;
    std::exception_ptr error;
    const std::byte* begin;
    const std::byte* end;
  };

  explicit Queue(Device device) : device_(device) {}
  static Queue* find(Device device);
  static void stop_all_drivers();

  void wait_until(Lock& lock, const std::function<bool()>& condition);
  void retire_reached();
  void retire_first();
  std::exception_ptr inherited_error(const BoundCall& bound);
  void start_driver();
  void drive();
  /// Unlocks.
  void release_finished(Lock& lock);

  Device device_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<StartedCall>> pending_;
  /// How many of those the driving thread has still to finish.
  std::size_t driven_count_ = 0;
  bool has_driver_ = false;
  /// Freeing a tensor may need the host's locks, such as Python's, so only the host's own threads do it.
  std::vector<std::unique_ptr<BoundCall>> finished_;
  std::vector<Spoilt> spoilt_;
};

}  // namespace ingot::runtime
