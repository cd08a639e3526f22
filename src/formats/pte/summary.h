#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "formats/pte/file.h"
#include "ingot/program.h"

namespace ingot::formats::pte {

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

/// Works for methods that Ingot cannot run, too.
std::vector<MethodSummary> summarize(const File& file);

}  // namespace ingot::formats::pte
