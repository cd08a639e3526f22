#pragma once

#include <cstdint>
#include <string>

// What is deprecated, since when, and what to use instead. All of it keeps working; see
// docs/compatibility.md.
namespace ingot {

enum class Deprecated : std::uint8_t { MpsDelegate, MpsExecutorRunner };

/// "<what> is deprecated since Ingot <version>; <instead>", the form that CMake and Python use too.
std::string deprecation_message(Deprecated subject);

/// Gives the message as a notice, once per process, unless INGOT_DEPRECATION_WARNINGS is 0.
void warn_deprecated(Deprecated subject);

}  // namespace ingot
