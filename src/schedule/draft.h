#pragma once

#include <vector>

#include "schedule/plan.h"

namespace ingot::schedule {

/// How a buffer gets its content.
enum class Filling : std::uint8_t {
  Whole,    // one store defines all of it
  Pieces,   // several stores, in any order, each define a part
  Updates,  // stores change it in order
};

struct DraftKernel : Kernel {
  /// A Reduce that multiplies one vector by a matrix. Its rows are cheap to move between kernels.
  bool is_matrix_vector = false;
  /// Overwrites a state, so it must stay behind every reader of the old value.
  bool is_pinned = false;
};

/// A plan in the making: kernels in an order of execution, with neither stages nor offsets.
struct Draft {
  std::vector<Buffer> buffers;
  std::vector<Filling> fillings;
  std::vector<std::shared_ptr<const ir::Weight>> constants;
  std::vector<DraftKernel> kernels;
};

/// One kernel, or a few, for each node that gets a buffer.
Draft draft_kernels(const ir::Graph& graph);

/// Shares a long cache's keys among many workgroups, where there are too few queries to fill a GPU.
void split_long_attention(Draft& draft, const Capabilities& device);

/// Merges kernels with their producers, and drops the stores that nothing reads any more.
void fuse_kernels(Draft& draft, const Capabilities& device);

/// Sets each kernel's stage and sorts by it.
void assign_stages(Draft& draft);

/// Sets Plan::memory and Plan::stacking.
void plan_memory(Plan& plan);

}  // namespace ingot::schedule
