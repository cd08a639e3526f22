#include "core/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

namespace ingot {
namespace {

/// Whether each task ran once, on a worker that was doing nothing else.
bool runs_each_task_once(ThreadPool& pool, int task_count) {
  std::vector<int> runs(task_count);
  std::vector<std::atomic<bool>> is_busy(std::min(pool.thread_count(), task_count));
  std::atomic<bool> overlapped = false;
  pool.run(task_count, [&](std::int64_t task, int worker) {
    if (worker >= is_busy.size() || is_busy[worker].exchange(true)) {
      overlapped = true;
      return;
    }
    ++runs[task];
    is_busy[worker] = false;
  });
  return !overlapped && runs == std::vector<int>(task_count, 1);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  ThreadPool pool(4);
  for (int round = 0; round < 2000; ++round) ASSERT_TRUE(runs_each_task_once(pool, round % 37));
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  ThreadPool pool(3);
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 500; ++round) failures += runs_each_task_once(pool, 23) ? 0 : 1;
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, WakesItsThreadsAfterAPause) {
  ThreadPool pool(2);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived = 0;
    std::atomic<int> met = 0;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    pool.run(2, [&](std::int64_t /*task*/, int /*worker*/) {
      ++arrived;
      while (arrived < 2 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      if (arrived == 2) ++met;
    });
    EXPECT_EQ(met, 2);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace
}  // namespace ingot
