#pragma once

#include <string>
#include <string_view>

namespace ingot::tools {

/// With its quotes. Valid JSON whatever the bytes are.
std::string json_string(std::string_view text);

}  // namespace ingot::tools
