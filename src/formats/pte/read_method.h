#pragma once

#include "formats/common/routine.h"
#include "formats/pte/named_weights.h"

namespace ingot::formats::pte {

/// One call of a delegate. The calls that it holds are those that assign the variables in [first, end).
struct InlinedDelegate {
  int index = 0;
  std::int32_t first_variable = 0;
  std::int32_t end_variable = 0;
};

struct MethodRoutine : Routine {
  /// In the order of their variables.
  std::vector<InlinedDelegate> delegates;
};

/// Reads a method with its delegates inlined. Inputs and outputs that are None, and inputs that are strings,
/// are left out: they were fixed at export.
MethodRoutine read_method(const File& file, const NamedWeights& weights, int method);

/// The same for showing a method that Ingot may be unable to run. It keeps unknown operators, and another
/// backend's delegate becomes one call with that backend's name.
MethodRoutine outline_method(const File& file, const NamedWeights& weights, int method);

}  // namespace ingot::formats::pte
