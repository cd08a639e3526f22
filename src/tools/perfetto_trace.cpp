#include <algorithm>
#include <cmath>

#include "core/types.h"
#include "ingot_internal/text.h"
#include "tools/json.h"
#include "tools/profile.h"

namespace ingot::tools {
namespace {

enum TraceTrack : std::uint8_t { kModuleTrack = 1, kKernelTrack };

/// "a.b.c" lies in "a" and "a.b".
std::vector<std::string> enclosing_modules(const KernelProfile& kernel) {
  constexpr std::size_t kDeepest = 16;
  const std::vector<std::string> modules = modules_of(kernel);
  if (modules.empty()) return {};
  const std::string& module = modules.front();
  std::vector<std::string> path;
  for (std::size_t dot = module.find('.'); dot != std::string::npos && path.size() < kDeepest;
       dot = module.find('.', dot + 1)) {
    path.push_back(module.substr(0, dot));
  }
  path.push_back(module);
  return path;
}

class TraceWriter {
 public:
  explicit TraceWriter(const std::string& title) {
    add("M", "process_name", kModuleTrack, {{"args", {{"name", title}}}});
    add("M", "thread_name", kModuleTrack, {{"args", {{"name", "modules"}}}});
    add("M", "thread_name", kKernelTrack, {{"args", {{"name", "kernels"}}}});
  }

  void add_kernel(const KernelProfile& kernel, std::size_t index) {
    enter(enclosing_modules(kernel));
    set_rates(kernel);
    const int64_t duration = std::llround(kernel.microseconds * 1e3);
    add("X", kernel_label(kernel, index), kKernelTrack,
        {{"cat", kernel.kind},
         {"dur", static_cast<double>(duration) / 1e3},
         {"args", Json::parse(kernel_json(kernel))}});
    // Perfetto drops a slice that overlaps the one before, as rounding could make it.
    nanoseconds_ += duration + 1;
  }

  std::string finish() && {
    enter({});
    set_rates({});
    return "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n" + joined(events_, ",\n") + "\n]}\n";
  }

 private:
  void add(const char* phase, const std::string& name, TraceTrack track, const Json& more = Json::object()) {
    Json event{{"ph", phase},
               {"name", name},
               {"pid", 1},
               {"tid", static_cast<int>(track)},
               {"ts", static_cast<double>(nanoseconds_) / 1e3}};
    event.update(more);
    events_.push_back(to_text(event));
  }

  /// Ends and begins slices, so that those of `path` are the open ones.
  void enter(const std::vector<std::string>& path) {
    const std::size_t kept =
        std::mismatch(open_.begin(), open_.end(), path.begin(), path.end()).first - open_.begin();
    for (; open_.size() > kept; open_.pop_back()) add("E", open_.back(), kModuleTrack);
    while (open_.size() < path.size()) add("B", open_.emplace_back(path[open_.size()]), kModuleTrack);
  }

  void set_rates(const KernelProfile& kernel) {
    add("C", "bandwidth", kKernelTrack, {{"args", {{"GB/s", gigabytes_per_second(kernel)}}}});
    add("C", "arithmetic", kKernelTrack, {{"args", {{"GFLOP/s", gigaflops_per_second(kernel)}}}});
  }

  std::vector<std::string> events_;
  std::vector<std::string> open_;
  int64_t nanoseconds_ = 0;
};

}  // namespace

std::string perfetto_trace(std::span<const KernelProfile> kernels, const std::string& title) {
  TraceWriter writer(title);
  for (std::size_t i = 0; i < kernels.size(); ++i) writer.add_kernel(kernels[i], i);
  return std::move(writer).finish();
}

}  // namespace ingot::tools
