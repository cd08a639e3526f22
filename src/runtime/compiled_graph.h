#pragma once

#include <memory>
#include <vector>

#include "core/backend.h"
#include "core/sizes/trace.h"
#include "ingot/program.h"
#include "passes/optimize.h"
#include "runtime/constants.h"
#include "schedule/plan.h"

namespace ingot::runtime {

/// A graph compiled for a device, for all sizes that meet the guards of its trace. Safe to use from any
/// thread.
struct CompiledGraph {
  /// Null if every size is constant.
  std::shared_ptr<const SizeTrace> trace;
  schedule::Plan plan;
  std::vector<std::shared_ptr<const Storage>> constants;
  std::shared_ptr<const CompiledPlan> compiled;
  Device device;
};

/// Optimises, schedules and compiles for the device of `constants`.
std::shared_ptr<const CompiledGraph> compile_graph(ir::Graph graph, std::shared_ptr<const SizeTrace> trace,
                                                   ConstantCache& constants,
                                                   const passes::Options& pass_options,
                                                   CompileOptions options = {});

/// A compiled graph at one set of sizes, ready to run. For one thread at a time.
struct SizedGraph {
  SizedGraph(std::shared_ptr<const CompiledGraph> compiled, std::vector<int64_t> given_sizes);

  /// Without their times.
  std::vector<KernelProfile> kernels() const;

  std::shared_ptr<const CompiledGraph> graph;
  std::vector<int64_t> sizes;
  std::vector<TensorType> outputs;
  schedule::MemoryLayout memory;
  std::unique_ptr<Executable> executable;
};

}  // namespace ingot::runtime
