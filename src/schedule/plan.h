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
  /// Of a temporary, in the arena.
  std::size_t offset = 0;
  DType dtype = DType::Float32;
  int64_t element_count = 0;

  std::size_t byte_count() const { return static_cast<std::size_t>(element_count) * size_of(dtype); }
};

/// A graph as kernels over buffers, for one set of input shapes.
struct Plan {
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  std::vector<TensorType> states;
  std::vector<std::shared_ptr<const ir::Weight>> constants;
  std::vector<Buffer> buffers;
  /// In order of stage. Their bodies hold nothing unused.
  std::vector<Kernel> kernels;
  std::size_t arena_bytes = 0;
  /// The arena is cut into blocks of this size, each an allocation. No buffer lies across a cut.
  std::size_t arena_block_bytes = SIZE_MAX;
  /// How much of each block is used.
  std::vector<std::size_t> arena_blocks{0};
  /// The most bytes of temporaries alive at once: the least any arena could be.
  std::size_t peak_live_bytes = 0;
  std::vector<std::string> origins;
};

/// Fuses a graph that passes::optimize returned, and plans its memory.
Plan make_plan(const ir::Graph& graph, const Capabilities& device);

std::string to_string(const Plan& plan);

}  // namespace ingot::schedule
