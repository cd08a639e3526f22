#pragma once

#include <new>
#include <string_view>
#include <utility>

#include "core/capabilities.h"
#include "core/fail.h"

namespace ingot {

/// The most that Ingot may hold in host memory: INGOT_MEMORY_LIMIT, or else all that there is. The system
/// would promise more, and end the process once it is used.
std::size_t host_memory_limit();

/// The most that a method may need on a device.
std::size_t memory_limit_of(const Capabilities& device);

/// Adds up what a method needs on a device, and throws as soon as that passes the limit.
class MemoryBill {
 public:
  explicit MemoryBill(const Capabilities& device) : limit_(memory_limit_of(device)) {}
  void add(std::size_t bytes);

 private:
  std::size_t limit_;
  std::size_t total_ = 0;
};

[[noreturn]] void fail_exhausted(std::string_view context);

/// For the public functions: turns a failed allocation into an Error. Deeper down it stays what it is, since
/// code there takes an Error for a verdict on the file.
template <class Work>
decltype(auto) reporting_exhaustion(std::string_view context, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const std::bad_alloc&) {
    fail_exhausted(context);
  }
}

}  // namespace ingot
