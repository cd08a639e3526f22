#pragma once

#include <memory>
#include <string>

#include "formats/common/routine.h"
#include "ingot/program.h"
#include "runtime/constants.h"

namespace ingot::runtime {

/// A method on the device of `constants`. `context` starts its error messages.
Method make_method(std::string name, std::string context, formats::Routine routine,
                   std::shared_ptr<ConstantCache> constants, Precision precision);

}  // namespace ingot::runtime
