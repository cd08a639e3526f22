#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ingot::testing {

/// Whether Valgrind is installed.
bool can_count_instructions();

/// The instructions that it takes to load each program, compile it for the CPU and call it once. Unlike a
/// time, that is the same on a busy machine.
std::vector<std::int64_t> instructions_to_start(const std::vector<std::vector<std::byte>>& files);

}  // namespace ingot::testing
