#include "core/switches.h"

#include <algorithm>
#include <atomic>

#include "core/fail.h"
#include "core/os.h"

namespace ingot {

bool is_disabled(std::string_view optimisation) {
  std::string list = os::environment("INGOT_DISABLE");
  if (list.empty()) return false;
  std::erase(list, ' ');
  return fmt::format(",{},", list).find(fmt::format(",{},", optimisation)) != std::string::npos;
}

bool is_dumping() { return !os::environment("INGOT_DUMP").empty(); }

void dump(std::string_view name, std::string_view text) {
  const std::string folder = os::environment("INGOT_DUMP");
  if (folder.empty()) return;
  static std::atomic<int> next_number = 0;
  // Names may come from a model file, which must not choose the folder.
  std::string file_name = fmt::format("{:03}-{}", next_number++, name);
  std::replace(file_name.begin(), file_name.end(), '/', '_');
  in_context("INGOT_DUMP", [&] {
    os::create_directories(folder);
    os::AtomicFile file(folder + "/" + file_name);
    file.write(std::as_bytes(std::span(text.data(), text.size())));
    file.commit(/*durable=*/false);
  });
}

}  // namespace ingot
