#include "core/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <system_error>
#include <thread>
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

// The caller waits only for threads that have entered the job, never for one that is asleep or descheduled:
// whoever runs takes over the tasks of those who do not.
class ThreadPool::Team {
 public:
  explicit Team(int size) : shares_(size) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  int size() const { return static_cast<int>(shares_.size()); }

  /// False if the team is busy.
  bool try_run(std::int64_t task_count, const void* context, Function function) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (!started_) start();
    context_ = context;
    function_ = function;
    workers_ = static_cast<int>(std::min<std::int64_t>(size(), task_count));
    for (int worker = 0; worker < workers_; ++worker) {
      shares_[worker].next.store(task_count * worker / workers_, std::memory_order_relaxed);
      shares_[worker].end = task_count * (worker + 1) / workers_;
    }
    door_.store(kOpen, std::memory_order_release);
    announce();
    do_tasks(0);
    door_.fetch_sub(kOpen);
    for (unsigned round = 1; door_.load(std::memory_order_acquire) != 0; ++round) relax(round);
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  /// A run of neighbouring tasks, so that a worker tends to find its own earlier results in its cache.
  struct alignas(64) Share {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };
  static constexpr unsigned kOpen = 1U << 31;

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

  void do_tasks(int worker) {
    for (int turn = 0; turn < workers_; ++turn) {
      Share& share = shares_[(worker + turn) % workers_];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const std::int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) function_(context_, task, worker);
      }
    }
  }

  bool enter() {
    unsigned door = door_.load(std::memory_order_relaxed);
    while ((door & kOpen) != 0) {
      if (door_.compare_exchange_weak(door, door + 1, std::memory_order_acquire)) return true;
    }
    return false;
  }

  unsigned await_change(unsigned seen) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (unsigned round = 1; generation_.load() == seen; ++round) {
      relax(round);
      if (round % 64 == 0 && std::chrono::steady_clock::now() > deadline) generation_.wait(seen);
    }
    return generation_.load();
  }

  void serve(int worker) {
    for (unsigned seen = await_change(0); !stopping_; seen = await_change(seen)) {
      if (!enter()) continue;
      if (worker < workers_) do_tasks(worker);
      door_.fetch_sub(1, std::memory_order_release);
    }
  }

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  const void* context_ = nullptr;
  Function function_ = nullptr;
  int workers_ = 0;
  bool started_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<unsigned> generation_ = 0;
  /// kOpen while the job admits workers, plus the number inside.
  alignas(64) std::atomic<unsigned> door_ = 0;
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
