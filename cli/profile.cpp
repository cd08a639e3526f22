#include <algorithm>

#include "core/types.h"
#include "support.h"

namespace ingot::cli {
namespace {

/// Each kernel with its median time.
std::vector<KernelProfile> profile_kernels(Method& method, std::span<const Tensor> inputs, int runs) {
  std::vector<KernelProfile> kernels = method.profile(inputs);
  std::vector<std::vector<double>> times(kernels.size());
  const Stopwatch total;
  for (int run = 0; runs > 0 ? run < runs : run < 3 || (run < 100 && total.microseconds() < 1e6); ++run) {
    const std::vector<KernelProfile> sample = method.profile(inputs);
    if (sample.size() != kernels.size()) fail_unsupported("the method's kernels change from call to call");
    for (std::size_t i = 0; i < kernels.size(); ++i) times[i].push_back(sample[i].microseconds);
  }
  for (std::size_t i = 0; i < kernels.size(); ++i) kernels[i].microseconds = quantile(times[i], 0.5);
  return kernels;
}

double gigabytes_per_second(const KernelProfile& kernel) {
  return kernel.microseconds > 0 ? static_cast<double>(kernel.bytes) / kernel.microseconds / 1e3 : 0;
}

void print_kernels_as_json(const std::vector<KernelProfile>& kernels) {
  std::vector<std::string> rows;
  for (const KernelProfile& kernel : kernels) {
    std::vector<std::string> origins(kernel.origins.size());
    std::transform(kernel.origins.begin(), kernel.origins.end(), origins.begin(), json_string);
    rows.push_back(fmt::format(
        R"(  {{"kind": "{}", "extents": {}, "us": {:.3f}, "bytes": {}, "origins": [{}]}})", kernel.kind,
        to_string(kernel.extents), kernel.microseconds, kernel.bytes, joined(origins)));
  }
  fmt::print("{{\"kernels\": [\n{}\n]}}\n", joined(rows, ",\n"));
}

std::string distinct_origins(const KernelProfile& kernel) {
  std::vector<std::string> names;
  for (const std::string& origin : kernel.origins) {
    const std::string name = origin.starts_with("aten::") ? origin.substr(6) : origin;
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
  }
  return joined(names);
}

void print_kernel_table(const std::vector<KernelProfile>& kernels) {
  double total = 0;
  for (const KernelProfile& kernel : kernels) total += kernel.microseconds;
  fmt::print("{:>4} {:>9} {:>6} {:>8}  {:<12} {:<32} {}\n", "#", "us", "%", "GB/s", "kind",
             "[batch, row, column, depth, key]", "operators");
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const KernelProfile& kernel = kernels[i];
    fmt::print("{:>4} {:>9.2f} {:>6.1f} {:>8.1f}  {:<12} {:<32} {}\n", i, kernel.microseconds,
               total > 0 ? 100 * kernel.microseconds / total : 0, gigabytes_per_second(kernel), kernel.kind,
               to_string(kernel.extents), distinct_origins(kernel));
  }
  fmt::print("{:>14.2f} us in {} kernels\n", total, kernels.size());
}

}  // namespace

int profile(const ModelOptions& model, const TimingOptions& timing) {
  Method method = Program::load(model.path, load_options(model)).method(model.method);
  const std::vector<KernelProfile> kernels =
      profile_kernels(method, timing_inputs(model, method), timing.runs);
  if (timing.json) {
    print_kernels_as_json(kernels);
  } else {
    print_kernel_table(kernels);
  }
  return kDone;
}

}  // namespace ingot::cli
