#include "threadgroups.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <xmmintrin.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <span>

namespace stand_in {
namespace {

constexpr std::size_t kMostThreads = 1024;
constexpr std::size_t kStackBytes = 256 << 10;
constexpr std::size_t kPageBytes = 4096;

enum class State : std::uint8_t { Ready, AtSimdgroup, AtThreadgroup, Done };

/// It switches by _longjmp, since swapcontext makes a system call.
struct Fibre {
  std::jmp_buf place;
  bool has_started;
  State state;
  /// Lanes post to two boxes in turn, so that none overwrites what a slower one has yet to read.
  unsigned exchanges;
  Thread thread;
};

std::array<Fibre, kMostThreads> fibres;
std::array<Mailbox, 2> mailboxes;
std::jmp_buf scheduler;
Fibre* current = nullptr;
void (*entry)(Thread*) = nullptr;

void pause_as(State state) {
  current->state = state;
  if (_setjmp(current->place) == 0) _longjmp(scheduler, 1);
}

[[noreturn]] void fibre_main() {
  for (;;) {
    entry(&current->thread);
    pause_as(State::Done);
  }
}

/// With a page after it that faults.
std::byte* guarded_memory(std::size_t bytes) {
  auto* const memory = static_cast<std::byte*>(
      mmap(nullptr, bytes + kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + bytes, kPageBytes, PROT_NONE);
  return memory;
}

void resume(Fibre& fibre) {
  current = &fibre;
  if (_setjmp(scheduler) != 0) return;
  if (current->has_started) _longjmp(current->place, 1);
  current->has_started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {guarded_memory(kStackBytes), 0, kStackBytes};
  makecontext(&context, fibre_main, 0);
  setcontext(&context);
}

const Mailbox* exchange(const float* post) {
  Mailbox& box = mailboxes[current->exchanges++ % 2];
  std::memcpy(box.lanes[current->thread.index % kLanes], post, sizeof(box.lanes[0]));
  pause_as(State::AtSimdgroup);
  return &box;
}

void await_threadgroup() { pause_as(State::AtThreadgroup); }

bool any_is(std::span<const Fibre> threads, State state) {
  return std::any_of(threads.begin(), threads.end(),
                     [state](const Fibre& fibre) { return fibre.state == state; });
}

/// As far as the next barrier of the threadgroup, while all others stand still.
void run_simdgroup(std::span<Fibre> lanes, bool backwards) {
  std::memset(mailboxes.data(), 0xff, sizeof(mailboxes));
  for (;;) {
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      Fibre& lane = lanes[backwards ? lanes.size() - 1 - i : i];
      if (lane.state != State::Done) resume(lane);
    }
    if (!any_is(lanes, State::AtSimdgroup)) return;
    require(!any_is(lanes, State::AtThreadgroup),
            "only some lanes of a SIMD-group reach a SIMD-group function");
  }
}

void run_threadgroup(std::span<Fibre> threads, bool backwards) {
  const std::size_t count = (threads.size() + kLanes - 1) / kLanes;
  for (;;) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::span rest = threads.subspan((backwards ? count - 1 - i : i) * kLanes);
      run_simdgroup(rest.first(std::min<std::size_t>(rest.size(), kLanes)), backwards);
    }
    if (!any_is(threads, State::AtThreadgroup)) return;
    require(!any_is(threads, State::Done), "only some threads of a threadgroup reach a barrier");
  }
}

}  // namespace

void run(const Dispatch& dispatch) {
  static std::byte* const memory_end = guarded_memory(kThreadgroupBytes) + kThreadgroupBytes;
  void* const memory = memory_end - dispatch.threadgroup_bytes;
  std::array<const void*, kSlots> buffers{};
  for (const int slot : dispatch.kernel->buffers) buffers[slot] = dispatch.buffers[slot].data();
  entry = dispatch.kernel->entry;

  // Apple's GPUs flush subnormal float32 numbers to zero.
  constexpr unsigned kFlushSubnormals = 0x8040;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | kFlushSubnormals);
  const auto width = static_cast<unsigned>(dispatch.grid.width);
  const auto height = static_cast<unsigned>(dispatch.grid.height);
  const std::span threads(fibres.data(), dispatch.threads);
  for (Word group = Word{width} * height; group-- > 0;) {
    std::memset(memory, 0xff, dispatch.threadgroup_bytes);
    for (unsigned index = 0; index < threads.size(); ++index) {
      threads[index].state = State::Ready;
      threads[index].exchanges = 0;
      threads[index].thread = {
          index,
          {static_cast<unsigned>(group % width), static_cast<unsigned>(group / width), 0},
          {width, height, 1},
          buffers.data(),
          &memory,
          exchange,
          await_threadgroup};
    }
    run_threadgroup(threads, group % 2 == 1);
  }
  _mm_setcsr(mode);
}

}  // namespace stand_in
