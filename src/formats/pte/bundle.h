#pragma once

#include <vector>

#include "formats/common/bytes.h"
#include "ingot_internal/files.h"

// Bundled programs: a program together with inputs and the outputs expected of them.
namespace ingot::formats::pte {

bool is_bundle(Bytes bytes);
Bytes bundled_program(Bytes bundle);
std::vector<TestCase> bundled_test_cases(Bytes bundle);

}  // namespace ingot::formats::pte
