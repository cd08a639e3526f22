#pragma once

#include <memory>
#include <string>

#include "formats/common/routine.h"
#include "ingot/program.h"
#include "runtime/constants.h"
#include "runtime/state.h"

namespace ingot::runtime {

/// A method on the device of `constants`. `context` starts its error messages.
Method make_method(std::string name, std::string context, formats::Routine routine,
                   std::shared_ptr<ConstantCache> constants, Precision precision,
                   std::shared_ptr<SharedState> shared = std::make_shared<SharedState>());

/// What a method shares with its peers. Throws unless it was made with `constants`.
std::shared_ptr<SharedState> shared_state_of(const Method::Impl& method, const ConstantCache& constants);

}  // namespace ingot::runtime
