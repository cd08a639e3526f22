#include "gpu/trial_feed.h"

#include <algorithm>

#include "core/thread_pool.h"

namespace ingot::gpu {

using Clock = std::chrono::steady_clock;

TrialFeed::TrialFeed(TuningTarget& target, std::vector<Trial> trials, Clock::time_point deadline)
    : trials_(std::move(trials)) {
  target.write(trials_);
  if (deadline == Clock::time_point::max()) {
    for (const TuningTarget::Readiness readiness : target.prepare(trials_, deadline))
      ready_[next_++] = readiness;
    return;
  }
  workers_.resize(std::min<std::size_t>(ThreadPool::shared().thread_count(), trials_.size()));
  for (std::future<void>& worker : workers_)
    worker = std::async(std::launch::async, [this, &target, deadline] { work(target, deadline); });
}

void TrialFeed::work(TuningTarget& target, Clock::time_point deadline) {
  std::exception_ptr failure;
  try {
    Clock::time_point latest_start = deadline;
    for (std::size_t i = 0; Clock::now() < latest_start && (i = next_++) < trials_.size();) {
      const Clock::time_point start = Clock::now();
      const TuningTarget::Readiness readiness = target.prepare({trials_[i]}, deadline).front();
      const std::scoped_lock lock(mutex_);
      longest_ = std::max(longest_, Clock::now() - start);
      latest_start = std::min(deadline, deadline + kGrace - longest_);
      ready_[i] = readiness;
      changed_.notify_one();
    }
  } catch (...) {
    failure = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  if (failure) failure_ = failure;
  ++finished_workers_;
  changed_.notify_one();
}

std::optional<TrialFeed::Item> TrialFeed::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !ready_.empty() || finished_workers_ == workers_.size(); });
  if (failure_) std::rethrow_exception(failure_);
  if (ready_.empty()) return std::nullopt;
  const auto first = ready_.extract(ready_.begin());
  return Item{trials_[first.key()], first.mapped()};
}

}  // namespace ingot::gpu
