#include "support.h"

namespace ingot::cli {

int profile(const ModelOptions& model, const TimingOptions& timing) {
  refuse_overwriting(model, timing.trace);
  Method method = Program::load(model.path, load_options(model)).method(model.method);
  const std::vector<KernelProfile> kernels =
      tools::median_profile(method, timing_inputs(model, method), timing.runs);
  if (!timing.trace.empty()) {
    const std::string title = fmt::format("{}: {} on {}", model.path, method.name(), method.device().name());
    write_file(timing.trace, std::as_bytes(std::span<const char>(tools::perfetto_trace(kernels, title))));
  }
  fmt::print("{}", timing.json ? tools::profile_json(kernels) : tools::profile_table(kernels));
  return kDone;
}

}  // namespace ingot::cli
