#pragma once

#include <exception>
#include <vector>

#include "core/thread_pool.h"

namespace ingot::gpu {

/// Calls `work` for each number below `count`, on all cores, and then throws the first failure if any.
template <class Work>
void in_parallel(std::size_t count, const Work& work) {
  std::vector<std::exception_ptr> failures(count);
  ThreadPool::shared().run(static_cast<std::int64_t>(count), [&](std::int64_t task, int /*worker*/) {
    try {
      work(static_cast<std::size_t>(task));
    } catch (...) {
      failures[task] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace ingot::gpu
