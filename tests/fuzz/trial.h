#pragma once

#include <functional>
#include <optional>

#include "formats/common/routine.h"
#include "ingot/program.h"

namespace ingot::fuzz {

/// Compiles a routine and runs it on the CPU device. A valid one may ask for hours of arithmetic, so one that
/// asks for much is only scheduled. `instantiate`, if given, makes the method that is run.
void try_routine(const formats::Routine& routine, const std::function<Method()>& instantiate = {});

/// Nothing if the routine asks for much arithmetic.
std::optional<std::vector<Tensor>> inputs_for_a_quick_call(const formats::Routine& routine);

/// Stands in for a weight that a blob refers to by key.
std::shared_ptr<const ir::Weight> stand_in_weight(const std::string& key, const ops::Variable& variable);

}  // namespace ingot::fuzz
