#include "core/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <thread>
#include <vector>

#include "core/fork.h"
#include "core/os_terminal.h"
#include "ingot/progress.h"
#include "ingot_internal/text.h"

namespace ingot {
namespace {

std::atomic<bool> progress_is_shown = false;

/// The one line of the terminal. A thread redraws it while there is work, since a single step may take
/// seconds.
class StatusLine {
 public:
  static StatusLine& instance() {
    // Never destroyed: its thread may wake while the process exits.
    static auto* const line = new PerProcess<StatusLine>;
    return line->get();
  }

  void add(const Progress* work) {
    const std::lock_guard lock(mutex_);
    work_.push_back(work);
    if (has_thread_) return;
    try {
      std::thread([this] { keep_drawing(); }).detach();
      has_thread_ = true;
    } catch (const std::exception&) {
      // The work matters more than its display.
    }
  }

  void remove(const Progress* work) {
    const std::lock_guard lock(mutex_);
    std::erase(work_, work);
    if (drawn_ == work) wipe();
  }

  void erase() {
    const std::lock_guard lock(mutex_);
    if (drawn_ != nullptr) wipe();
  }

 private:
  void wipe() {
    std::fputs("\r\033[K", stderr);
    std::fflush(stderr);
    drawn_ = nullptr;
  }

  /// Shows the latest work that has become slow, which of nested work is the innermost.
  void draw() {
    constexpr double kPatience = 0.3;
    const auto slow = std::find_if(work_.rbegin(), work_.rend(),
                                   [](const Progress* work) { return work->seconds() >= kPatience; });
    if (slow == work_.rend()) return;
    // Wrapping is off meanwhile, or a narrow terminal would get a new line each time.
    std::fprintf(stderr, "\r\033[?7lingot: %s\033[K\033[?7h", (*slow)->line().c_str());
    std::fflush(stderr);
    drawn_ = *slow;
  }

  void keep_drawing() {
    for (bool busy = true; busy;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      const std::lock_guard lock(mutex_);
      busy = has_thread_ = !work_.empty();
      try {
        draw();
      } catch (const std::bad_alloc&) {
        // The work itself will report it.
      }
    }
  }

  std::mutex mutex_;
  std::vector<const Progress*> work_;
  const Progress* drawn_ = nullptr;
  bool has_thread_ = false;
};

}  // namespace

void show_progress(bool enabled) { progress_is_shown = enabled && os::errors_go_to_terminal(); }

Progress::Progress(const char* activity, std::uint64_t total, Unit unit)
    : activity_(activity), total_(total), unit_(unit), is_shown_(progress_is_shown) {
  if (is_shown_) StatusLine::instance().add(this);
}

Progress::~Progress() {
  if (is_shown_) StatusLine::instance().remove(this);
}

void Progress::erase_line() {
  if (progress_is_shown) StatusLine::instance().erase();
}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

std::string Progress::line() const {
  if (total_ == 0) return fmt::format("{}, {:.0f} s", activity_, seconds());
  constexpr std::size_t kBarWidth = 20;
  const std::uint64_t done = std::min(done_.load(std::memory_order_relaxed), total_);
  std::string bar(
      static_cast<std::size_t>(static_cast<double>(done) / static_cast<double>(total_) * kBarWidth), '#');
  bar.resize(kBarWidth, '.');
  const std::string amount =
      unit_ == Unit::Bytes ? in_bytes(done) + " of " + in_bytes(total_) : fmt::format("{}/{}", done, total_);
  return fmt::format("{} [{}] {}, {:.0f} s", activity_, bar, amount, seconds());
}

}  // namespace ingot
