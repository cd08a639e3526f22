#pragma once

#include <string>

#include "formats/common/routine.h"
#include "ingot/program.h"

namespace ingot::tools {

/// The calls of a method, with the weights that Program::load would give them.
formats::Routine read_routine(const std::string& path, const std::string& method, const LoadOptions& options);

}  // namespace ingot::tools
