#pragma once

#include <exception>
#include <vector>

#include "core/thread_pool.h"

namespace ingot {

/// Calls `work(task, worker)` as ThreadPool::run does, and then throws the first failure if any.
template <class Work>
void in_parallel(ThreadPool& pool, std::size_t count, const Work& work) {
  std::vector<std::exception_ptr> failures(count);
  pool.run(static_cast<std::int64_t>(count), [&](std::int64_t task, int worker) {
    try {
      work(static_cast<std::size_t>(task), worker);
    } catch (...) {
      failures[task] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace ingot
