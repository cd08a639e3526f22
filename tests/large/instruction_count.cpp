#include "large/instruction_count.h"

#include <cstdlib>
#include <sstream>

#include "core/fail.h"
#include "formats/common/bytes.h"
#include "support/scratch.h"

namespace ingot::testing {

bool can_count_instructions() { return std::system("valgrind --version >/dev/null 2>&1") == 0; }

std::vector<std::int64_t> instructions_to_start(const std::vector<std::vector<std::byte>>& files) {
  const ScratchFolder folder;
  std::string command = fmt::format(
      "cd '{}' && INGOT_THREADS=1 valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=%p.count "
      "'{}/tests/start_programs' 0.pte",
      folder.path(), INGOT_PROGRAMS_DIR);
  for (std::size_t i = 0; i < files.size(); ++i) {
    folder.write(fmt::format("{}.pte", i), formats::as_text(files[i]));
    command += fmt::format(" {}.pte", i);
  }
  if (std::system((command + " >processes 2>log").c_str()) != 0) fail("{}", file_content(folder.path("log")));

  std::vector<std::int64_t> counts;
  std::istringstream processes(file_content(folder.path("processes")));
  for (std::string process; processes >> process;) {
    constexpr std::string_view kTotal = "\nsummary:";
    const std::string report = file_content(folder.path(process + ".count"));
    counts.push_back(std::stoll(report.substr(report.rfind(kTotal) + kTotal.size())));
  }
  const std::int64_t idle = counts.at(0);
  counts.erase(counts.begin());
  for (std::int64_t& count : counts) count -= idle;
  return counts;
}

}  // namespace ingot::testing
