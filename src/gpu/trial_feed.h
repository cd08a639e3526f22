#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>

#include "gpu/tuner.h"

namespace ingot::gpu {

/// Compiles trials on the other cores, so that the tuner can time the first ones meanwhile.
class TrialFeed {
 public:
  struct Item {
    Trial trial;
    TuningTarget::Readiness readiness;
  };

  /// How long past the deadline work that has begun may go on.
  static constexpr std::chrono::milliseconds kGrace{400};

  /// No compilation begins after the deadline, or so late that one as long as the longest so far would
  /// outlast the grace. Without one, all end before the first is handed out, which is quicker in sum and
  /// leaves the timing undisturbed.
  TrialFeed(TuningTarget& target, std::vector<Trial> trials, std::chrono::steady_clock::time_point deadline);
  TrialFeed(const TrialFeed&) = delete;
  TrialFeed& operator=(const TrialFeed&) = delete;
  ~TrialFeed() { next_ = trials_.size(); }

  /// Waits for one, in about the given order. Nothing after the last.
  std::optional<Item> take();

 private:
  void work(TuningTarget& target, std::chrono::steady_clock::time_point deadline);

  std::vector<Trial> trials_;
  std::atomic<std::size_t> next_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// By position in `trials_`.
  std::map<std::size_t, TuningTarget::Readiness> ready_;
  std::size_t finished_workers_ = 0;
  std::chrono::steady_clock::duration longest_{};
  std::exception_ptr failure_;
  /// Last, since destroying them waits for their work.
  std::vector<std::future<void>> workers_;
};

}  // namespace ingot::gpu
