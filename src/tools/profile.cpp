#include "tools/profile.h"

#include <algorithm>

#include "core/fail.h"
#include "core/progress.h"
#include "core/types.h"
#include "ingot_internal/inspection.h"
#include "ingot_internal/text.h"
#include "ops/lower.h"

namespace ingot::tools {
namespace {

/// What `part` gives for each origin, less the empty and the repeated.
template <class Part>
std::vector<std::string> distinct_parts(const KernelProfile& kernel, const Part& part) {
  std::vector<std::string> parts;
  for (const std::string& origin : kernel.origins) {
    const std::string_view text = part(ops::split_origin(origin));
    if (!text.empty() && std::find(parts.begin(), parts.end(), text) == parts.end()) parts.emplace_back(text);
  }
  return parts;
}

/// As "layer1.0.{conv1, bn1}".
std::string with_common_parent(std::vector<std::string> modules) {
  if (modules.size() < 2) return joined(modules);
  std::string parent = modules.front();
  for (const std::string& module : modules) {
    parent.erase(std::mismatch(parent.begin(), parent.end(), module.begin(), module.end()).first,
                 parent.end());
  }
  const std::size_t dot = parent.rfind('.');
  if (dot == std::string::npos) return joined(modules);
  parent.resize(dot + 1);
  for (std::string& module : modules) module.erase(0, parent.size());
  return fmt::format("{}{{{}}}", parent, joined(modules));
}

double per_nanosecond(double amount, const KernelProfile& kernel) {
  return kernel.microseconds > 0 ? amount / kernel.microseconds / 1e3 : 0;
}

}  // namespace

std::vector<KernelProfile> median_profile(Method& method, std::span<const Tensor> inputs, int runs) {
  std::vector<KernelProfile> kernels = method.profile(inputs);
  std::vector<std::vector<double>> times(kernels.size());
  Progress progress("profiling", runs);
  const Stopwatch total;
  for (int run = 0; runs > 0 ? run < runs : run < 3 || (run < 100 && total.microseconds() < 1e6); ++run) {
    const std::vector<KernelProfile> sample =
        with_usable_state(method, [&] { return method.profile(inputs); });
    if (sample.size() != kernels.size()) fail_unsupported("the method's kernels change from call to call");
    for (std::size_t i = 0; i < kernels.size(); ++i) times[i].push_back(sample[i].microseconds);
    progress.advance();
  }
  for (std::size_t i = 0; i < kernels.size(); ++i) kernels[i].microseconds = quantile(times[i], 0.5);
  return kernels;
}

std::vector<std::string> operators_of(const KernelProfile& kernel) {
  return distinct_parts(kernel, [](ops::Origin origin) {
    if (origin.name.starts_with("aten::")) origin.name.remove_prefix(6);
    return origin.name.substr(0, origin.name.find('.'));
  });
}

std::vector<std::string> modules_of(const KernelProfile& kernel) {
  // A conversion between a delegate and its caller names the delegate, which is no module.
  return distinct_parts(kernel, [](ops::Origin origin) {
    return origin.name == "ingot::assign" ? std::string_view() : origin.module;
  });
}

std::string kernel_label(const KernelProfile& kernel, std::size_t index) {
  const std::string operators = joined(operators_of(kernel));
  const std::string modules = with_common_parent(modules_of(kernel));
  return printable(fmt::format("{}: {}{}", index, operators.empty() ? "copy" : operators,
                               modules.empty() ? "" : " (" + modules + ")"));
}

double gigabytes_per_second(const KernelProfile& kernel) {
  return per_nanosecond(static_cast<double>(kernel.bytes), kernel);
}

double gigaflops_per_second(const KernelProfile& kernel) { return per_nanosecond(kernel.flops, kernel); }

std::string profile_table(std::span<const KernelProfile> kernels) {
  KernelProfile whole;
  for (const KernelProfile& kernel : kernels) {
    whole.microseconds += kernel.microseconds;
    whole.bytes += kernel.bytes;
    whole.flops += kernel.flops;
  }
  const auto figures = [&](const KernelProfile& kernel) {
    return fmt::format("{:>9.2f} {:>5.1f} {:>7.1f} {:>9.1f}", kernel.microseconds,
                       whole.microseconds > 0 ? 100 * kernel.microseconds / whole.microseconds : 0,
                       gigabytes_per_second(kernel), gigaflops_per_second(kernel));
  };
  std::string table =
      fmt::format("{:>9} {:>5} {:>7} {:>9}  {:<12} {:<32}  {}\n", "us", "%", "GB/s", "GFLOP/s", "kind",
                  "[batch, row, column, depth, key]", "kernel: operators (modules)");
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    table += fmt::format("{}  {:<12} {:<32}  {}\n", figures(kernels[i]), kernels[i].kind,
                         to_string(kernels[i].extents), kernel_label(kernels[i], i));
  }
  return table + fmt::format("{}  in {} kernels\n", figures(whole), kernels.size());
}

std::string kernel_json(const KernelProfile& kernel) {
  std::vector<std::string> origins;
  std::vector<std::string> modules;
  for (const std::string& origin : kernel.origins) origins.push_back(json_string(origin));
  for (const std::string& module : modules_of(kernel)) modules.push_back(json_string(module));
  return fmt::format(R"({{"kind": "{}", "extents": {}, "us": {:.3f}, "bytes": {}, "flops": {:.0f}, )"
                     R"("origins": [{}], "modules": [{}]}})",
                     kernel.kind, to_string(kernel.extents), kernel.microseconds, kernel.bytes, kernel.flops,
                     joined(origins), joined(modules));
}

std::string profile_json(std::span<const KernelProfile> kernels) {
  std::vector<std::string> rows;
  for (const KernelProfile& kernel : kernels) rows.push_back("  " + kernel_json(kernel));
  return fmt::format("{{\"kernels\": [\n{}\n]}}\n", joined(rows, ",\n"));
}

}  // namespace ingot::tools
