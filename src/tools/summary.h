#pragma once

#include <vector>

#include "formats/pte/file.h"
#include "ingot_internal/inspection.h"

namespace ingot::tools {

/// Works for methods that Ingot cannot run, too.
std::vector<MethodSummary> summarize(const formats::pte::File& file);

}  // namespace ingot::tools
