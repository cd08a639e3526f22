#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/capabilities.h"
#include "ir/graph.h"
#include "schedule/kernel.h"

namespace ingot::schedule {

struct Buffer {
  enum class Kind : std::uint8_t { Input, Output, State, Constant, Temporary };
  Kind kind = Kind::Temporary;
  /// The position among the bindings of its kind, or in Plan::constants.
  int slot = 0;
  DType dtype = DType::Float32;
  Size element_count;

  Size byte_count() const { return element_count * size_of(dtype); }
};

/// Where the temporaries lie, at one set of sizes.
struct MemoryLayout {
  /// In the arena, for each of Plan::buffers.
  std::vector<std::size_t> offsets;
  std::size_t arena_bytes = 0;
  /// The arena is cut into blocks of this size, each an allocation. No buffer lies across a cut.
  std::size_t block_bytes = SIZE_MAX;
  /// How much of each block is used.
  std::vector<std::size_t> blocks{0};
  /// The most bytes of temporaries alive at once: the least any arena could be.
  std::size_t peak_live_bytes = 0;
};

/// The stages in which a temporary holds data.
struct Tenancy {
  BufferId buffer;
  int first_stage;
  int last_stage;
};

/// A graph as kernels over buffers, for all the sizes that meet the guards of its trace.
struct Plan {
  std::vector<ValueType> inputs;
  std::vector<ValueType> outputs;
  std::vector<TensorType> states;
  std::vector<std::shared_ptr<const ir::Weight>> constants;
  std::vector<Buffer> buffers;
  /// In order of stage. Their bodies hold nothing unused.
  std::vector<Kernel> kernels;
  /// At the typical sizes.
  MemoryLayout memory;
  /// The temporaries from the bottom of the arena up, if the size of any varies.
  std::vector<Tenancy> stacking;
  std::size_t max_allocation_bytes = SIZE_MAX;
  std::vector<std::string> origins;

  /// Keeps the order that was found for the typical sizes, and so takes microseconds.
  MemoryLayout memory_at(SizeValues sizes) const;
};

/// Fuses a graph that passes::optimize returned, and plans its memory.
Plan make_plan(const ir::Graph& graph, const Capabilities& device);

std::string to_string(const Plan& plan);

}  // namespace ingot::schedule
