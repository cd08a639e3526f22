#include "gpu/launch_times.h"

#include <algorithm>

#include "core/cancellation.h"

namespace ingot::gpu {
namespace {

std::vector<double> median_times(const Stopwatch& stopwatch, int runs) {
  std::vector<std::vector<double>> samples(runs);
  for (std::vector<double>& sample : samples) sample = stopwatch();
  std::vector<double> medians;
  std::vector<double> of_piece(runs);
  for (std::size_t piece = 0; piece < samples[0].size(); ++piece) {
    for (int run = 0; run < runs; ++run) of_piece[run] = samples[run][piece];
    std::sort(of_piece.begin(), of_piece.end());
    medians.push_back(of_piece[runs / 2]);
  }
  return medians;
}

std::vector<double> time_separately(GpuBackend& backend, LaunchSpan launches, const Addresses& addresses) {
  std::vector<LaunchSpan> pieces;
  for (const Launch& launch : launches) pieces.emplace_back(&launch, 1);
  return backend.stopwatch(pieces, addresses)();
}

/// Where launches overlap, the time of one is what it adds to that of the ones before it. So the list is cut
/// into windows, and pass `n` times the first `n` launches of every window while it runs the rest too, which
/// keeps the caches as they are in a call. A window's first launch has nothing to overlap with, so it is the
/// previous window's last once more.
std::vector<double> time_overlapping(GpuBackend& backend, LaunchSpan launches, const Addresses& addresses) {
  constexpr double kShortMicroseconds = 3000;
  // Launches this long gain too little from overlapping to be worth the passes.
  constexpr double kLongLaunchMicroseconds = 25;
  const double whole = backend.stopwatch({launches}, addresses)().front();
  if (whole > kLongLaunchMicroseconds * static_cast<double>(launches.size()))
    return time_separately(backend, launches, addresses);
  const bool is_short = whole < kShortMicroseconds;
  const std::size_t stride = is_short ? 32 : 8;
  std::vector<double> times(launches.size());
  std::vector<double> so_far(ceil_div(std::ssize(launches), static_cast<int64_t>(stride)));
  for (std::size_t count = 1; count <= std::min(stride + 1, launches.size()); ++count) {
    stop_if_cancelled();
    std::vector<LaunchSpan> pieces;
    for (std::size_t first = 0; first < launches.size(); first += stride) {
      const LaunchSpan rest = launches.subspan(first);
      const std::size_t timed = std::min(count, rest.size());
      pieces.push_back(rest.first(timed));
      pieces.push_back(rest.subspan(timed, std::max(timed, std::min(stride, rest.size())) - timed));
    }
    const std::vector<double> medians = median_times(backend.stopwatch(pieces, addresses), is_short ? 7 : 1);
    for (std::size_t window = 0; window < so_far.size(); ++window) {
      const std::size_t last = window * stride + count - 1;
      if (last < launches.size() && (count > 1 || window == 0))
        times[last] = std::max(0.0, medians[2 * window] - so_far[window]);
      so_far[window] = medians[2 * window];
    }
  }
  return times;
}

}  // namespace

std::vector<double> time_launches(GpuBackend& backend, LaunchSpan launches, const Addresses& addresses) {
  const auto time = backend.target().overlaps_launches ? time_overlapping : time_separately;
  std::vector<double> times;
  for (const LaunchSpan submission : submissions_of(launches)) {
    const std::vector<double> own = time(backend, submission, addresses);
    times.insert(times.end(), own.begin(), own.end());
  }
  return times;
}

}  // namespace ingot::gpu
