#include "core/fail.h"

#include <cstdio>
#include <mutex>

#include "core/progress.h"

namespace ingot {
namespace {

struct NoticeSink {
  std::mutex mutex;
  std::function<void(std::string_view)> handler;
};

NoticeSink& notice_sink() {
  // Never destroyed: another thread may give a notice while the process exits.
  static auto* const sink = new NoticeSink;
  return *sink;
}

}  // namespace

void raise(ErrorKind kind, fmt::string_view format, fmt::format_args arguments) {
  throw Error(kind, fmt::vformat(format, arguments));
}

void rethrow_in(std::string_view context, const Error& error) {
  throw Error(error.kind(), fmt::format("{}: {}", context, error.what()));
}

void set_notice_handler(std::function<void(std::string_view)> handler) {
  const std::lock_guard lock(notice_sink().mutex);
  notice_sink().handler = std::move(handler);
}

void notice(std::string_view message) {
  std::unique_lock lock(notice_sink().mutex);
  const auto handler = notice_sink().handler;
  lock.unlock();
  Progress::erase_line();
  if (handler) {
    handler(message);
  } else {
    std::fputs(fmt::format("ingot: {}\n", message).c_str(), stderr);
  }
}

}  // namespace ingot
