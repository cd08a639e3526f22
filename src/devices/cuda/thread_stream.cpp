// The driver has a stream for each thread too, but once that is in use a forked child has been seen to
// crash as it exits.
#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "core/fork.h"
#include "devices/cuda/driver.h"

namespace ingot::cuda {
namespace {

struct ContextStream {
  ContextHandle context = nullptr;
  Stream stream = nullptr;
};

/// The streams of threads that have ended.
struct SpareStreams {
  std::mutex mutex;
  std::vector<ContextStream> streams;

  static SpareStreams& all() {
    static auto* const spares = new SpareStreams;
    return *spares;
  }
};

/// They have no destructor, since static objects may still free memory after those of the thread have run.
thread_local std::array<ContextStream, 32> own_streams;
thread_local ContextHandle entered_context = nullptr;

struct StreamReturner {
  ~StreamReturner() {
    if (was_forked_after_gpu_start()) return;
    const std::scoped_lock lock(SpareStreams::all().mutex);
    for (ContextStream& own : own_streams) {
      if (own.stream != nullptr) SpareStreams::all().streams.push_back(std::exchange(own, {}));
    }
  }
};

Stream take_stream(ContextHandle context) {
  SpareStreams& spares = SpareStreams::all();
  const std::scoped_lock lock(spares.mutex);
  for (ContextStream& spare : spares.streams) {
    if (spare.context != context) continue;
    const Stream stream = std::exchange(spare, spares.streams.back()).stream;
    spares.streams.pop_back();
    return stream;
  }
  // Room for all streams ever made, so that giving one back cannot fail.
  spares.streams.reserve(spares.streams.capacity() + 1);
  Stream stream = nullptr;
  check(driver().create_stream(&stream, 0), "create a stream");
  return stream;
}

}  // namespace

Stream thread_stream() noexcept {
  for (ContextStream& own : own_streams) {
    if (own.context == entered_context) return own.stream;
    if (own.context != nullptr) continue;
    try {
      thread_local const StreamReturner returner;
      own = {entered_context, take_stream(entered_context)};
    } catch (const std::exception&) {
      break;
    }
    return own.stream;
  }
  // The legacy default stream gives the same results.
  return nullptr;
}

ContextScope::ContextScope(ContextHandle context) noexcept
    : entered_(driver().push_context(context) == 0), outer_(std::exchange(entered_context, context)) {
  driver().exchange_capture_mode(&capture_mode_);
}

ContextScope::~ContextScope() {
  entered_context = outer_;
  driver().exchange_capture_mode(&capture_mode_);
  ContextHandle left = nullptr;
  if (entered_) driver().pop_context(&left);
}

}  // namespace ingot::cuda
