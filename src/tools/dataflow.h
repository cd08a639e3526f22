#pragma once

#include <cstdint>
#include <vector>

#include "formats/pte/read_method.h"

namespace ingot::tools {

/// An input, buffer, call or output of a method. Assignments are looked through, and weights are no steps.
struct FlowStep {
  enum class Kind : std::uint8_t { Input, Buffer, Call, Output, Update };
  Kind kind = Kind::Call;
  /// Among the inputs, buffers or outputs.
  int position = 0;
  const ops::Call* call = nullptr;
  /// The steps whose results it reads, which come before it.
  std::vector<int> operands;
  std::vector<const ops::Variable*> weights;
  std::vector<const ops::Variable*> results;
  /// Into MethodRoutine::delegates, or -1.
  int delegate = -1;
  /// How many branches and loops it lies in.
  int depth = 0;
  bool depends_on_inputs = false;
};

/// In the order of the calls, except that what could come anywhere stands beside its neighbour, to keep edges
/// short. The steps point into `routine`.
std::vector<FlowStep> dataflow_of(const formats::pte::MethodRoutine& routine);

}  // namespace ingot::tools
