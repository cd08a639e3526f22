#pragma once

#include "ingot_internal/errors.h"

namespace ingot {

template <class... Args>
[[noreturn]] void fail_device(fmt::format_string<Args...> format, Args&&... arguments) {
  raise(ErrorKind::Device, format_text(format), fmt::make_format_args(arguments...));
}

}  // namespace ingot
