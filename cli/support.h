#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "commands.h"
#include "core/fail.h"
#include "formats/pte/bundle.h"
#include "ingot/program.h"
#include "runtime/checking.h"

// What several commands share.
namespace ingot::cli {

LoadOptions load_options(const ModelOptions& model);
/// A checkpoint's tensors by their paths, and also without what training code wraps a state_dict in.
std::map<std::string, Tensor> read_weights(const std::string& path);

/// The files given with --input.
std::vector<Tensor> read_inputs(const ModelOptions& model, const Method& method);
/// Those files, or else a bundle's first test case, or else generated values; on the method's device.
std::vector<Tensor> timing_inputs(const ModelOptions& model, const Method& method);

/// Empty for a program that is not bundled.
std::vector<formats::pte::TestCase> test_cases_of(const std::string& path);
runtime::Tolerance default_tolerance(const std::string& path, const std::string& method,
                                     const LoadOptions& options);

/// The type and the first `limit` elements.
std::string summary_of(const Tensor& tensor, std::int64_t limit);
std::string in_bytes(std::size_t count);
std::string json_string(std::string_view text);
std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

class Stopwatch {
 public:
  double microseconds() const {
    return std::chrono::duration<double, std::micro>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The value below which this share of the times lie.
double quantile(std::vector<double> times, double share);

}  // namespace ingot::cli
