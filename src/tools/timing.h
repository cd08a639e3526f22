#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "ingot/error.h"
#include "ingot/program.h"

namespace ingot::tools {

class Stopwatch {
 public:
  double microseconds() const {
    return std::chrono::duration<double, std::micro>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// For repeating a call. A state can wear out, as a position that runs off its cache does, and then starts
/// afresh.
template <class Call>
auto with_usable_state(Method& method, const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
  }
  method.reset_state();
  return call();
}

/// The value below which this share of the times lie.
inline double quantile(std::vector<double> times, double share) {
  const auto rank = static_cast<std::ptrdiff_t>(share * static_cast<double>(times.size()));
  const auto at = times.begin() + std::min(rank, std::ssize(times) - 1);
  std::nth_element(times.begin(), at, times.end());
  return *at;
}

}  // namespace ingot::tools
