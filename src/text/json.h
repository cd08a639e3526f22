#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "core/fail.h"

namespace ingot::text {

using Json = nlohmann::json;

/// Null if it is absent.
inline const Json& field(const Json& object, const char* name) {
  static const Json kAbsent;
  const auto found = object.find(name);
  return found == object.end() ? kAbsent : *found;
}

template <class T>
T field_or(const Json& object, const char* name, T otherwise) {
  const Json& value = field(object, name);
  return value.is_null() ? otherwise : value.get<T>();
}

inline const std::string& string_of(const Json& value) { return value.get_ref<const std::string&>(); }
inline const Json::array_t& items_of(const Json& value) { return value.get_ref<const Json::array_t&>(); }

/// Gives the parsed `text` to `read`, and turns the library's exceptions into Errors.
template <class Read>
auto read_json(std::string_view text, const Read& read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{}", message.substr(message.find("] ") + 2, 200));
  }
}

}  // namespace ingot::text
