#include "ingot_internal/errors.h"

#include <array>
#include <atomic>

#include "core/fail.h"
#include "core/os.h"

namespace ingot {
namespace {

struct Deprecation {
  std::string_view what;
  std::string_view since;
  std::string_view instead;
};

/// In the order of Deprecated.
constexpr auto kDeprecations = std::to_array<Deprecation>({
    {"the MPSBackend delegate", "0.1",
     "such files keep running, and `ingot migrate OLD.pte NEW.pte` converts them"},
    {"mps_executor_runner", "0.1", "use `ingot run`, `ingot verify` or `ingot bench`"},
});

}  // namespace

std::string deprecation_message(Deprecated subject) {
  const Deprecation& entry = kDeprecations[static_cast<std::size_t>(subject)];
  return fmt::format("{} is deprecated since Ingot {}; {}", entry.what, entry.since, entry.instead);
}

void warn_deprecated(Deprecated subject) {
  static std::array<std::atomic<bool>, kDeprecations.size()> warned;
  if (warned[static_cast<std::size_t>(subject)].exchange(true)) return;
  if (os::environment("INGOT_DEPRECATION_WARNINGS") != "0") notice(deprecation_message(subject));
}

}  // namespace ingot
