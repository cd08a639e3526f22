#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace ingot::tools {

using Json = nlohmann::ordered_json;

/// On one line. Bytes that are not UTF-8, as in a name from a damaged file, become U+FFFD.
inline std::string to_text(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace ingot::tools
