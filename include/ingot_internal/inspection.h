#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/program.h"
#include "ingot_internal/tensors.h"

// What a program's file holds that Program does not show, and checks that need it. `path` names that file.
namespace ingot::tools {

struct DelegateSummary {
  std::string backend;
  bool is_mps = false;
  std::size_t blob_bytes = 0;
  /// Calls by operator, for the backends whose blobs Ingot reads.
  std::map<std::string, int> operators;
};

struct MethodSummary {
  std::string name;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  /// Kernel calls by operator.
  std::map<std::string, int> operators;
  std::vector<DelegateSummary> delegates;
  /// Those that must come from a data file or a checkpoint.
  std::set<std::string> external_weights;
  /// What stops Ingot from running it, missing weights aside.
  std::set<std::string> problems;
};

struct ProgramSummary {
  std::size_t bytes = 0;
  bool is_bundled = false;
  std::vector<MethodSummary> methods;
};

/// Works for methods that Ingot cannot run, too.
ProgramSummary summarize_program(const std::string& path);

/// One HTML page, which loads nothing, with each method's operators and the kernels and memory that `device`
/// would give them at the largest input shapes. It compiles and runs nothing, and needs no external weights.
std::string html_page(const std::string& path, Device device);

/// With its quotes. Valid JSON whatever the bytes are.
std::string json_string(std::string_view text);

/// Those of the method's first bundled test case, or else generated values. They are on the CPU.
std::vector<Tensor> default_inputs(const std::string& path, const Method& method);
/// By the narrowest float that the method holds or, under these options, rounds to.
runtime::Tolerance default_tolerance(const std::string& path, const std::string& method,
                                     const LoadOptions& options);

struct ComparisonReport {
  std::string text;
  /// The device departs from the interpreter, or the results hold a NaN that the caller did not put in.
  bool found_fault = false;
};

/// Compares a method's first call on its device with the interpreter's. `options` are those it was loaded
/// with. A tolerance that is not given follows the precision and the size of the values.
ComparisonReport compare_with_interpreter(const std::string& path, const Method& method,
                                          const LoadOptions& options, std::span<const Tensor> inputs,
                                          std::optional<double> relative, std::optional<double> absolute);

struct CheckResult {
  std::string name;
  std::optional<std::string> fault;
};

/// Compares a device with the interpreter on small graphs of every kind of kernel, in every variant.
void check_device(Device device, const std::function<void(const CheckResult&)>& report);

struct Migration {
  std::vector<std::byte> program;
  std::size_t old_bytes = 0;
  int mps_delegates = 0;
  int xnnpack_delegates = 0;
  /// Where the outputs first differ, if they do.
  std::optional<std::string> difference;
};

/// Turns a program's MPS delegates, and its XNNPACK delegates if asked, into Ingot delegates. It runs both
/// forms on the bundled test cases and on generated inputs.
Migration migrate_and_check(const std::string& path, const LoadOptions& options, bool with_xnnpack);

}  // namespace ingot::tools
