#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// Text for people to read.
namespace ingot {

/// As "25.6 MB".
std::string in_bytes(std::size_t count);
std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");
/// With control characters spelled out, so that a name from a file cannot command a terminal.
std::string printable(std::string_view text);
/// Of ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);
/// In any case. `suffix` is in lower case.
bool has_suffix(std::string_view path, std::string_view suffix);

}  // namespace ingot
