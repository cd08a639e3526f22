#pragma once

#include <span>
#include <vector>

#include "core/sizes/trace.h"
#include "formats/common/routine.h"
#include "ir/interpreter.h"
#include "runtime/constants.h"

namespace ingot::tools {

/// Runs graphs that were made from a routine on a device, compiled as its method would be.
class GraphRunner {
 public:
  GraphRunner(const formats::Routine& routine, Device device, Precision precision,
              std::shared_ptr<const SizeTrace> trace);

  /// Returns the outputs, then the next states. `variant` is as in CompileOptions.
  std::vector<ir::Array> run(ir::Graph graph, std::span<const ir::Array> inputs,
                             std::span<const ir::Array> states, std::optional<unsigned> variant = {});

 private:
  Precision precision_;
  std::shared_ptr<const SizeTrace> trace_;
  runtime::ConstantCache constants_;
  /// Keeps the first graph's weights on the device for those that follow.
  std::vector<std::shared_ptr<const Storage>> weights_;
};

}  // namespace ingot::tools
