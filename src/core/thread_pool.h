#pragma once

#include <cstdint>

#include "core/fork.h"

namespace ingot {

/// Runs short parallel loops with little latency: its threads spin for a moment before they sleep.
class ThreadPool {
 public:
  /// `thread_count` includes the caller of `run`. The other threads start when first needed.
  explicit ThreadPool(int thread_count);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// The process's pool, of INGOT_THREADS threads or one for each core.
  static ThreadPool& shared();
  /// Another of that size, so that compiling and the loading of weights do not take turns.
  static ThreadPool& for_compiling();

  int thread_count() const { return thread_count_; }

  /// Calls `work(task, worker)`, which must not throw, once for each task in [0, `task_count`). No two calls
  /// at once have the same worker, and it is less than both counts. Any thread may call this: while the pool
  /// serves one caller, the others do their tasks themselves.
  template <class Work>
  void run(std::int64_t task_count, const Work& work) {
    run(task_count, &work, [](const void* context, std::int64_t task, int worker) {
      (*static_cast<const Work*>(context))(task, worker);
    });
  }

 private:
  using Function = void (*)(const void* context, std::int64_t task, int worker);
  void run(std::int64_t task_count, const void* context, Function function);

  class Team;
  int thread_count_;
  /// A forked child starts threads of its own.
  PerProcess<Team> team_;
};

}  // namespace ingot
