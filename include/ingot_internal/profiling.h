#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "ingot/error.h"
#include "ingot/program.h"

// The time of calls and of kernels, and the forms in which it is reported.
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

/// For repeating a call. Repeats can take a state out of range, as when a position passes the end of its
/// cache; the state is then reset and the call made again.
template <class Work>
auto with_usable_state(Method& method, const Work& call) {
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

/// Each kernel with its median time over `runs` calls or, if that is 0, over about a second of them.
std::vector<KernelProfile> median_profile(Method& method, std::span<const Tensor> inputs, int runs);

/// As "12: convolution, relu (layer1.0.{conv1, relu})".
std::string kernel_label(const KernelProfile& kernel, std::size_t index);
std::string profile_table(std::span<const KernelProfile> kernels);
/// One object, on one line.
std::string kernel_json(const KernelProfile& kernel);
std::string profile_json(std::span<const KernelProfile> kernels);
/// The kernels end to end, under their modules, as the JSON trace events that Perfetto opens.
std::string perfetto_trace(std::span<const KernelProfile> kernels, const std::string& title);

struct EtDumpOptions {
  /// The dump has a run for each of these. Its kernels are timed in a further call from the method's first
  /// state, since timing them slows the call.
  std::vector<double> call_microseconds;
  /// The outputs to record, if any.
  std::vector<Tensor> outputs;
  /// Also record the results of every operator in the first call. Keeping them all undoes most fusions.
  bool with_intermediates = false;
};

/// The record of runs that ExecuTorch's Inspector reads.
struct EtDump {
  std::vector<std::byte> record;
  /// The elements of the recorded tensors.
  std::vector<std::byte> debug_buffer;
  std::vector<KernelProfile> last_profile;
};

/// `method` is of the program at `path`.
EtDump make_etdump(const std::string& path, Method& method, std::span<const Tensor> inputs,
                   const EtDumpOptions& options);

}  // namespace ingot::tools
