#include "core/fork.h"

#ifndef _WIN32
#include <dlfcn.h>
#include <pthread.h>
#endif

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "core/fail.h"

namespace ingot {
namespace {

constexpr std::chrono::microseconds kForkPoll{200};

// Atomics and polling only: a mutex or a condition variable would itself be damaged by the fork.
std::atomic<int> threads_in_calls = 0;
std::atomic<int> waiting_forks = 0;
std::atomic<bool> gpu_driver_started = false;
thread_local int barrier_depth = 0;

// Written only while a child has one thread.
unsigned forks_so_far = 0;
bool forked_in_a_call = false;
bool forked_after_gpu_start = false;

#ifndef _WIN32
/// Bounded, since the host may fork only to start a program, or may hold a lock that the call waits for.
constexpr std::chrono::seconds kForkPatience{2};
thread_local bool found_engine_at_rest = true;

int own_calls() { return barrier_depth > 0 ? 1 : 0; }

void before_fork() {
  ++waiting_forks;
  const auto deadline = std::chrono::steady_clock::now() + kForkPatience;
  for (;;) {
    found_engine_at_rest = threads_in_calls == own_calls();
    if (found_engine_at_rest || std::chrono::steady_clock::now() > deadline) return;
    std::this_thread::sleep_for(kForkPoll);
  }
}

void after_fork_in_parent() { --waiting_forks; }

void after_fork_in_child() {
  waiting_forks = 0;
  threads_in_calls = own_calls();
  ++forks_so_far;
  forked_in_a_call |= !found_engine_at_rest;
  forked_after_gpu_start = gpu_driver_started;
}

[[maybe_unused]] const int kForkHandlers =
    ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
#endif

}  // namespace

ForkBarrier::ForkBarrier() {
  if (forked_in_a_call) {
    fail_device(
        "this process was forked while another thread was in a long call of Ingot, which cannot be used "
        "here; fork between calls, or start the process afresh (in Python, the \"spawn\" start method)");
  }
  if (barrier_depth++ > 0) return;
  for (++threads_in_calls; waiting_forks > 0; ++threads_in_calls) {
    --threads_in_calls;
    while (waiting_forks > 0) std::this_thread::sleep_for(kForkPoll);
  }
}

ForkBarrier::~ForkBarrier() {
  if (--barrier_depth == 0) --threads_in_calls;
}

bool was_forked_in_a_call() { return forked_in_a_call; }

void note_gpu_driver_started() { gpu_driver_started = true; }

bool was_forked_after_gpu_start() { return forked_after_gpu_start; }

void skip_earlier_exit_handlers_in_children() {
#ifdef __GLIBC__
  static const unsigned kForksAtStart = forks_so_far;
  const auto leave_if_child = [](int status, void* /*unused*/) {
    if (forks_so_far == kForksAtStart) return;
    static_cast<void>(std::fflush(nullptr));
    std::_Exit(status);
  };
  // Only on_exit tells the status, and its handlers outlive a library that is unloaded.
  if (Dl_info self; ::dladdr(&forks_so_far, &self) != 0)
    ::dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  ::on_exit(leave_if_child, nullptr);
#endif
}

unsigned fork_depth() { return forks_so_far; }

}  // namespace ingot
