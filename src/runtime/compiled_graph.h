#pragma once

#include <memory>
#include <vector>

#include "core/backend.h"
#include "ingot/program.h"
#include "passes/optimize.h"
#include "runtime/constants.h"

namespace ingot::runtime {

/// A graph ready to run on a device, with what the runtime still needs of its plan.
struct CompiledGraph {
  std::vector<TensorType> outputs;
  std::vector<TensorType> states;
  std::size_t arena_bytes = 0;
  std::vector<std::size_t> arena_blocks;
  std::size_t peak_live_bytes = 0;
  /// Without their times.
  std::vector<KernelProfile> kernels;
  std::vector<std::shared_ptr<const Storage>> constants;
  std::unique_ptr<Executable> executable;
};

/// Optimises, schedules and compiles for the device of `constants`.
CompiledGraph compile_graph(ir::Graph graph, ConstantCache& constants, const passes::Options& pass_options,
                            const CompileOptions& compile_options);

}  // namespace ingot::runtime
