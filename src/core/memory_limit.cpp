#include "core/memory_limit.h"

#include <charconv>
#include <limits>
#include <optional>

#include "core/os.h"
#include "core/os_memory.h"

namespace ingot {
namespace {

std::optional<std::size_t> configured_memory_limit() {
  const std::string text = os::environment("INGOT_MEMORY_LIMIT");
  if (text.empty()) return std::nullopt;
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view unit = std::string_view(text).substr(end - text.data());
  const std::size_t power = unit.empty() ? 0 : std::string_view(" KMGT").find(unit);
  if (error != std::errc() || unit.size() > 1 || power == std::string_view::npos ||
      number > std::numeric_limits<std::size_t>::max() >> (10 * power)) {
    fail("INGOT_MEMORY_LIMIT is '{}'; set it to a number of bytes such as 512M or 16G, or unset it", text);
  }
  return number << (10 * power);
}

/// A GPU's driver refuses what does not fit, so this only stops what no device could hold.
constexpr std::size_t kDefaultGpuLimit = std::size_t{1} << 40;

}  // namespace

std::size_t host_memory_limit() { return configured_memory_limit().value_or(os::memory_size()); }

void fail_exhausted(std::string_view context) { fail_device("{}: out of host memory", context); }

std::size_t memory_limit_of(const Capabilities& device) {
  return device.is_gpu ? configured_memory_limit().value_or(kDefaultGpuLimit) : host_memory_limit();
}

void MemoryBill::add(std::size_t bytes) {
  if (bytes > limit_ - total_) {
    fail_unsupported(
        "it needs at least {} bytes of memory, and the limit is {}; use a smaller model or smaller inputs, "
        "or raise INGOT_MEMORY_LIMIT",
        total_ + bytes, limit_);
  }
  total_ += bytes;
}

}  // namespace ingot
