#pragma once

#include "gpu/code/builder.h"

// What follows from a kernel's statements.
namespace ingot::gpu {

/// What a kernel asks of the device and of its launch.
struct Needs {
  bool float64 = false;
  bool subgroups = false;
  bool matrices = false;
  /// Those that it multiplies are of bfloat16.
  bool bfloat16_matrices = false;
  /// It reads a buffer that it also writes, so its barriers must order that memory too.
  bool coherent_memory = false;
  /// It may write the call's Fault.
  bool faults = false;
  int64_t shared_bytes = 0;
};

Needs needs_of(const Code& code);

/// Appends `statements`, with the wait for the previous kernel as late as it can be: before the first one,
/// outside all blocks, that writes a buffer or reads one that a kernel may have written. Whatever a writer
/// puts before that, such as the loads of weights, overlaps the previous kernel.
void append_awaiting_inputs(Builder& code, std::span<const NodeId> statements);

/// One of the values that a launch passes to its kernel.
struct Parameter {
  enum class Kind : std::uint8_t { Size, Buffer, Faults };
  Kind kind;
  /// In Code::sizes or Code::buffers.
  std::size_t slot = 0;
  /// Whether it is usually another in the next call.
  bool changes = false;
};

std::vector<Parameter> parameters_of(const Code& code, const Needs& needs);

}  // namespace ingot::gpu
