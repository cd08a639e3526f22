#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "commands.h"
#include "core/fail.h"
#include "core/text.h"
#include "ingot/program.h"
#include "runtime/checking.h"
#include "tools/json_string.h"
#include "tools/model_file.h"
#include "tools/timing.h"

// What several commands share.
namespace ingot::cli {

using tools::json_string;
using tools::quantile;
using tools::Stopwatch;
using tools::test_cases_of;

LoadOptions load_options(const ModelOptions& model);
/// A checkpoint's tensors by their paths, and also without what training code wraps a state_dict in.
std::map<std::string, Tensor> read_weights(const std::string& path);

/// The arrays of the files given with --input, in the method's dtypes.
std::vector<Tensor> read_inputs(const ModelOptions& model, const Method& method);
/// Those files or, without any, tools::default_inputs.
std::vector<Tensor> given_or_default_inputs(const ModelOptions& model, const Method& method);
/// The same, on the method's device.
std::vector<Tensor> timing_inputs(const ModelOptions& model, const Method& method);

runtime::Tolerance default_tolerance(const std::string& path, const std::string& method,
                                     const LoadOptions& options);

/// The type and the first `limit` elements.
std::string summary_of(const Tensor& tensor, std::int64_t limit);

/// Throws if `destination` is one of the files that the command reads.
void refuse_overwriting(const ModelOptions& model, const std::string& destination);
/// Whole or not at all.
void write_file(const std::string& path, std::span<const std::byte> content);

}  // namespace ingot::cli
