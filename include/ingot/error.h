#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace ingot {

enum class ErrorKind {
  BadInput,     // a file, an argument or a tensor is wrong
  Unsupported,  // valid, but beyond Ingot or this device
  Device,       // the device is absent, out of memory or has failed
  Cancelled,    // the caller stopped the call; see Event::cancel
};

/// What every Ingot function throws. The message names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

/// Receives what a user should know but is no error. By default, and after an empty handler is set,
/// notices go to standard error.
void set_notice_handler(std::function<void(std::string_view)> handler);

}  // namespace ingot
