#pragma once

#include "formats/common/routine.h"
#include "formats/pte/named_weights.h"

namespace ingot::formats::pte {

struct MethodRoutine : Routine {
  bool uses_given_weights = false;
};

/// Reads a method with its delegates inlined. Inputs and outputs that are None, and inputs that are strings,
/// are left out: they were fixed at export.
MethodRoutine read_method(const File& file, const NamedWeights& weights, int method);

}  // namespace ingot::formats::pte
