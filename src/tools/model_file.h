#pragma once

#include <string>
#include <vector>

#include "formats/common/routine.h"
#include "formats/pte/bundle.h"
#include "ingot/program.h"

// What a program's file holds that Program does not show.
namespace ingot::tools {

/// The calls of a method, with the weights that Program::load would give them.
formats::Routine read_routine(const std::string& path, const std::string& method, const LoadOptions& options);

/// Empty for a program that is not bundled.
std::vector<formats::pte::TestCase> test_cases_of(const std::string& path);

/// Those of the method's first bundled test case, or else generated values. They are on the CPU.
std::vector<Tensor> default_inputs(const std::string& path, const Method& method);

}  // namespace ingot::tools
