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
  /// Of a Sort: only so many columns at the start of each row are ever read. 0 for all.
  int64_t wanted_columns = 0;
  /// Of a Sort, if it is known that its keys have no other bits set.
  std::optional<OrderBits> differing_bits;
};

/// A plan in the making: kernels in an order of execution, with neither stages nor offsets.
struct Draft {
  std::vector<Buffer> buffers;
  std::vector<Filling> fillings;
  std::vector<std::shared_ptr<const ir::Weight>> constants;
  std::vector<DraftKernel> kernels;

  /// A temporary whose stores no other kernel can take over.
  BufferId add_scratch(DType dtype, Size count) {
    buffers.push_back({.dtype = dtype, .element_count = count});
    fillings.push_back(Filling::Pieces);
    return static_cast<BufferId>(buffers.size() - 1);
  }
};

/// One kernel, or a few, for each node that gets a buffer.
Draft draft_kernels(const ir::Graph& graph, const Capabilities& device);

/// Shares a long cache's keys among many workgroups, where there are too few queries to fill a GPU.
void split_long_attention(Draft& draft, const Capabilities& device);

/// Sorts the updates of a long accumulation by their targets, so that a GPU can share them out without
/// atomics.
void split_long_accumulations(Draft& draft, const Capabilities& device);

/// Replaces each Sort whose rows do not fit a GPU's shared memory with a merge sort or a radix sort.
void split_long_sorts(Draft& draft, const Capabilities& device);

/// Merges kernels with their producers, and drops the stores that nothing reads any more.
void fuse_kernels(Draft& draft, const Capabilities& device);

/// Sets each kernel's stage and sorts by it.
void assign_stages(Draft& draft);

/// Sets Plan::memory and Plan::stacking.
void plan_memory(Plan& plan);

}  // namespace ingot::schedule
