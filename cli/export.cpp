#ifndef _WIN32
#include <unistd.h>
#endif

#include <cerrno>
#include <system_error>

#include "support.h"

namespace ingot::cli {

int export_with_python([[maybe_unused]] const std::vector<std::string>& words) {
#ifdef _WIN32
  fail_unsupported("exporting needs Ingot's Python package, which Windows does not have yet");
#else
  // pip puts this command beside the Python that has the package.
  const std::filesystem::path beside = os::native_path(words.front()).parent_path() / "python3";
  std::vector<std::string> command{
      beside.has_parent_path() && std::filesystem::exists(beside) ? beside.string() : "python3", "-m",
      "ingot"};
  command.insert(command.end(), words.begin() + 1, words.end());
  std::vector<char*> pointers(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) pointers[i] = command[i].data();
  execvp(pointers.front(), pointers.data());
  fail("exporting needs Python with Ingot's package, and {} does not start: {}", command.front(),
       std::generic_category().message(errno));
#endif
}

}  // namespace ingot::cli
