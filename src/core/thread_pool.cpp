#include "core/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/os.h"

namespace ingot {
namespace {

constexpr int kMaxThreads = 1024;
/// Long enough to bridge the serial kernels of a model and the gap between two calls.
constexpr std::chrono::microseconds kSpinTime{300};

/// Waits a little, and now and then lets another thread have the core.
void relax(unsigned round) {
  if (round % 128 == 0) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

int configured_thread_count() {
  const std::string text = os::environment("INGOT_THREADS");
  if (text.empty()) return std::min(os::core_count(), kMaxThreads);
  int count = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > kMaxThreads) {
    fail("INGOT_THREADS is '{}'; set it to a number from 1 to {}, or unset it", text, kMaxThreads);
  }
  return count;
}

}  // namespace

// The caller waits only for tasks that have been taken, never for a thread that is asleep or descheduled:
// whoever runs takes over the tasks of those who do not. No cache line is written by all threads, which would
// make them queue.
class ThreadPool::Team {
 public:
  static constexpr std::int64_t kMostTasks = (1 << 26) - 1;

  explicit Team(int size) : members_(size) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  int size() const { return static_cast<int>(members_.size()); }

  /// False if the team is busy.
  bool try_run(std::int64_t task_count, const void* context, Function function) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (!started_) start();
    const int workers = static_cast<int>(std::min<std::int64_t>(size(), task_count));
    for (std::int64_t first = 0; first < task_count; first += kMostTasks) {
      const std::int64_t count = std::min(kMostTasks, task_count - first);
      job_ = {context, function, first, count > workers};
      const std::int64_t goal = finished_by(workers) + count;
      for (int worker = workers; worker-- > 0;) {
        const Share share{static_cast<std::uint64_t>(count * worker / workers),
                          static_cast<std::uint64_t>(count * (worker + 1) / workers),
                          static_cast<std::uint64_t>(workers)};
        members_[worker].share.store(share, std::memory_order_release);
      }
      announce();
      for (int owner = 0; owner < workers; ++owner) work_off(owner, 0);
      for (unsigned round = 1; finished_by(workers) != goal; ++round) relax(round);
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  /// A run of neighbouring tasks, so that a worker tends to find its own earlier results in its cache. Taking
  /// one keeps the job from ending, and only then may the job be read.
  struct Share {
    std::uint64_t next : 26;
    std::uint64_t end : 26;
    std::uint64_t workers : 12;
  };
  struct Member {
    alignas(64) std::atomic<Share> share{};
    /// In all jobs so far.
    alignas(64) std::atomic<std::int64_t> finished = 0;
  };
  struct Job {
    const void* context = nullptr;
    Function function = nullptr;
    std::int64_t first_task = 0;
    bool has_spare_tasks = false;
  };

  void start() {
    started_ = true;
    try {
      for (int worker = 1; worker < size(); ++worker)
        threads_.emplace_back([this, worker] { serve(worker); });
    } catch (const std::exception& error) {
      notice(fmt::format("running on {} of {} threads: {}", threads_.size() + 1, size(), error.what()));
    }
  }

  void announce() {
    ++generation_;
    generation_.notify_all();
  }

  std::int64_t finished_by(int workers) const {
    std::int64_t sum = 0;
    for (int worker = 0; worker < workers; ++worker)
      sum += members_[worker].finished.load(std::memory_order_acquire);
    return sum;
  }

  /// Returns whether it ran a task of a job in which others may need help.
  bool work_off(int owner, int worker) {
    std::atomic<Share>& shared = members_[owner].share;
    std::atomic<std::int64_t>& finished = members_[worker].finished;
    bool may_help = false;
    for (Share share = shared.load(std::memory_order_relaxed);
         share.next < share.end && worker < share.workers;) {
      Share rest = share;
      ++rest.next;
      if (!shared.compare_exchange_weak(share, rest, std::memory_order_acquire, std::memory_order_relaxed))
        continue;
      may_help = job_.has_spare_tasks;
      job_.function(job_.context, job_.first_task + share.next, worker);
      finished.store(finished.load(std::memory_order_relaxed) + 1, std::memory_order_release);
      share = rest;
    }
    return may_help;
  }

  void serve(int worker) {
    unsigned seen = 0;
    auto deadline = std::chrono::steady_clock::now();
    for (unsigned round = 1;; ++round) {
      if (work_off(worker, worker)) {
        for (int turn = 1; turn < size(); ++turn) work_off((worker + turn) % size(), worker);
      }
      relax(round);
      if (round % 64 != 0) continue;
      const unsigned generation = generation_.load();
      if (stopping_) return;
      const auto now = std::chrono::steady_clock::now();
      if (std::exchange(seen, generation) != generation) {
        deadline = now + kSpinTime;
      } else if (now > deadline) {
        generation_.wait(seen);
      }
    }
  }

  std::vector<Member> members_;
  std::vector<std::thread> threads_;
  alignas(64) Job job_;
  alignas(64) std::atomic<bool> busy_ = false;
  bool started_ = false;
  /// Counts the jobs, for threads that sleep.
  alignas(64) std::atomic<unsigned> generation_ = 0;
  std::atomic<bool> stopping_ = false;
};

ThreadPool::ThreadPool(int thread_count) : thread_count_(std::max(thread_count, 1)) {
  team_.get(thread_count_);
}

ThreadPool::~ThreadPool() = default;

ThreadPool& ThreadPool::shared() {
  // Never destroyed: another thread may be using it while the process exits.
  static auto* const pool = new ThreadPool(configured_thread_count());
  return *pool;
}

ThreadPool& ThreadPool::for_compiling() {
  static auto* const pool = new ThreadPool(shared().thread_count());
  return *pool;
}

void ThreadPool::run(std::int64_t task_count, const void* context, Function function) {
  if (task_count > 1 && thread_count_ > 1 && team_.get(thread_count_).try_run(task_count, context, function))
    return;
  for (std::int64_t task = 0; task < task_count; ++task) function(context, task, 0);
}

}  // namespace ingot
