#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <string>
#include <system_error>

namespace ingot::os {

inline std::string last_error() { return std::system_category().message(static_cast<int>(::GetLastError())); }

}  // namespace ingot::os
