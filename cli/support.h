#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands.h"
#include "ingot/program.h"
#include "ingot_internal/errors.h"
#include "ingot_internal/files.h"
#include "ingot_internal/inspection.h"
#include "ingot_internal/process.h"
#include "ingot_internal/profiling.h"
#include "ingot_internal/tensors.h"
#include "ingot_internal/text.h"
#include "ingot_internal/types.h"

// What several commands share.
namespace ingot::cli {

using formats::write_file;
using formats::pte::test_cases_of;
using tools::default_tolerance;
using tools::json_string;
using tools::quantile;
using tools::Stopwatch;

LoadOptions load_options(const ModelOptions& model);
/// A checkpoint's tensors by their paths, and also without what training code wraps a state_dict in.
std::map<std::string, Tensor> read_weights(const std::string& path);

/// The arrays of the files given with --input, in the method's dtypes.
std::vector<Tensor> read_inputs(const ModelOptions& model, const Method& method);
/// Those files or, without any, tools::default_inputs.
std::vector<Tensor> given_or_default_inputs(const ModelOptions& model, const Method& method);
/// The same, on the method's device.
std::vector<Tensor> timing_inputs(const ModelOptions& model, const Method& method);

/// The type and the first `limit` elements.
std::string summary_of(const Tensor& tensor, std::int64_t limit);

/// Throws if `destination` is one of the files that the command reads.
void refuse_overwriting(const ModelOptions& model, const std::string& destination);

}  // namespace ingot::cli
