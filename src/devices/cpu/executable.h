#pragma once

#include "core/backend.h"

namespace ingot::cpu {

/// As Backend::compile.
std::shared_ptr<const CompiledPlan> compile_plan(const schedule::Plan& plan,
                                                 std::vector<std::shared_ptr<const Storage>> constants,
                                                 const CompileOptions& options);

}  // namespace ingot::cpu
