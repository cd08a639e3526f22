#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

namespace ingot {

/// Work that may be slow, for as long as this lives. It is drawn only after show_progress, and only once it
/// has taken long enough for a person to wonder. Otherwise it costs next to nothing and allocates nothing.
class Progress {
 public:
  enum class Unit : std::uint8_t { Steps, Bytes };

  /// `activity` is a literal, such as "tuning". A `total` of 0 is unknown.
  explicit Progress(const char* activity, std::uint64_t total = 0, Unit unit = Unit::Steps);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Any thread may call it.
  void advance(std::uint64_t amount = 1) { done_.fetch_add(amount, std::memory_order_relaxed); }

  double seconds() const;
  /// As "tuning [#####...............] 12/48, 3 s".
  std::string line() const;

  /// Makes room for a message on standard error.
  static void erase_line();

 private:
  const char* activity_;
  std::uint64_t total_;
  Unit unit_;
  bool is_shown_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<std::uint64_t> done_ = 0;
};

}  // namespace ingot
