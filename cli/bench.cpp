#include "support.h"

namespace ingot::cli {
namespace {

/// The microseconds of each call: `runs` of them, or if that is 0, those that fill `budget` microseconds.
std::vector<double> time_calls(Method& method, std::span<const Tensor> inputs, std::vector<Tensor>& outputs,
                               int runs, double budget) {
  constexpr int kFewestRuns = 3;
  std::vector<double> times;
  const Stopwatch total;
  while (runs > 0 ? std::ssize(times) < runs
                  : std::ssize(times) < kFewestRuns || total.microseconds() < budget) {
    times.push_back(tools::with_usable_state(method, [&] {
      const Stopwatch call;
      method.run(inputs, outputs);
      return call.microseconds();
    }));
  }
  return times;
}

}  // namespace

int bench(const ModelOptions& model, const TimingOptions& timing) {
  const LoadOptions options = load_options(model);
  const Stopwatch reading;
  Method method = Program::load(model.path, options).method(model.method);
  const double read_us = reading.microseconds();
  const std::vector<Tensor> inputs = timing_inputs(model, method);
  std::vector<Tensor> outputs;
  const double load_ms = (read_us + time_calls(method, inputs, outputs, 1, 0).front()) / 1e3;

  time_calls(method, inputs, outputs, 0, /*budget=*/1e5);  // warms caches and clocks
  const std::vector<double> times = time_calls(method, inputs, outputs, timing.runs, /*budget=*/1e6);
  const double median = quantile(times, 0.5);
  const double p99 = quantile(times, 0.99);
  const MethodStats stats = method.stats();
  if (timing.json) {
    fmt::print(
        R"({{"method": {}, "device": {}, "runs": {}, "median_us": {:.2f}, "p99_us": {:.2f}, "load_ms": {:.2f}, )"
        R"("kernels": {}, "launches": {}, "device_bytes": {}, "arena_bytes": {}, "peak_live_bytes": {}}})"
        "\n",
        json_string(method.name()), json_string(method.device().name()), times.size(), median, p99, load_ms,
        stats.kernels, stats.launches, stats.device_bytes, stats.arena_bytes, stats.peak_live_bytes);
    return kDone;
  }
  fmt::print("device        {} ({})\n", method.device().name(), method.device().description());
  fmt::print("median_us     {:.1f} (of {} runs)\np99_us        {:.1f}\n", median, times.size(), p99);
  fmt::print("load_ms       {:.1f} (to the first result)\n", load_ms);
  fmt::print("kernels       {} (in {} launches)\n", stats.kernels, stats.launches);
  fmt::print("device_bytes  {} ({}, of which activations {})\n", stats.device_bytes,
             in_bytes(stats.device_bytes), in_bytes(stats.arena_bytes));
  return kDone;
}

}  // namespace ingot::cli
