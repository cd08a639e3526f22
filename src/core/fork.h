#pragma once

#include <atomic>

// What keeps Ingot sound across fork(). A child has only the thread that forked, so any lock that another
// thread held stays locked there, and a GPU's driver has lost its threads and its connection.
namespace ingot {

/// Held while a thread may take the engine's locks. A fork waits up to two seconds for those of other threads
/// to end, so that the child finds everything at rest. If one outlasts that, the constructor throws in the
/// child. They may nest, but a helper thread that a call waits for must not make one.
class ForkBarrier {
 public:
  ForkBarrier();
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;
  ~ForkBarrier();
};

/// This process was forked while a ForkBarrier of another thread lasted.
bool was_forked_in_a_call();

/// From now on, children of this process cannot use a GPU.
void note_gpu_driver_started();
/// This process was forked after that. It must not even free what its parent has on a GPU.
bool was_forked_after_gpu_start();

/// How many forks lie between this process and the one that loaded Ingot.
unsigned fork_depth();

/// A T for each process. A forked child makes its own, and never touches the one it inherited.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (is_ours(slot_)) delete slot_;
  }

  /// The arguments are for T's constructor, at the first call in each process.
  template <class... Args>
  T& get(const Args&... arguments) {
    Slot* known = slot_;
    if (is_ours(known)) return known->value;
    auto* const made = new Slot{fork_depth(), T(arguments...)};
    if (slot_.compare_exchange_strong(known, made)) return made->value;
    delete made;
    return known->value;
  }

 private:
  struct Slot {
    unsigned depth;
    T value;
  };
  static bool is_ours(const Slot* slot) { return slot != nullptr && slot->depth == fork_depth(); }

  std::atomic<Slot*> slot_ = nullptr;
};

}  // namespace ingot
