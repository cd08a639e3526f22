#pragma once

#include <memory>
#include <string>

#include "runtime/planner.h"

namespace ingot::runtime {

/// Has `planner` make its plans for every range of shapes. `context` starts its notices.
void prepare(const std::shared_ptr<Planner>& planner, const std::string& context);

}  // namespace ingot::runtime
