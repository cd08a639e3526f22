#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "ingot/error.h"

// Errors, notices and deprecation warnings.
namespace ingot {

/// The text of a checked format string. fmt 9 has only the conversion, which fmt 12 deprecates.
template <class Format>
fmt::string_view format_text(const Format& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}

[[noreturn]] void raise(ErrorKind kind, fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... arguments) {
  raise(ErrorKind::BadInput, format_text(format), fmt::make_format_args(arguments...));
}

template <class... Args>
[[noreturn]] void fail_unsupported(fmt::format_string<Args...> format, Args&&... arguments) {
  raise(ErrorKind::Unsupported, format_text(format), fmt::make_format_args(arguments...));
}

[[noreturn]] void rethrow_in(std::string_view context, const Error& error);

/// Runs `work`, and puts "`context`: " before the message of any Error it throws.
template <class Work>
decltype(auto) in_context(std::string_view context, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const Error& error) {
    rethrow_in(context, error);
  }
}

/// Tells the user something that is no error; see set_notice_handler.
void notice(std::string_view message);

/// All of these keep working; see docs/compatibility.md.
enum class Deprecated : std::uint8_t { MpsDelegate, MpsExecutorRunner };

/// "<what> is deprecated since Ingot <version>; <instead>", the form that CMake and Python use too.
std::string deprecation_message(Deprecated subject);

/// Gives the message as a notice, once per process, unless INGOT_DEPRECATION_WARNINGS is 0.
void warn_deprecated(Deprecated subject);

}  // namespace ingot
