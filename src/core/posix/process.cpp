#include <dlfcn.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <link.h>
#endif

#include <cstdlib>

#include "core/os.h"
#include "core/os_library.h"
#include "core/os_terminal.h"

namespace ingot::os {

std::optional<Library> Library::open(const std::vector<std::string>& candidates, std::string& failure) {
  failure = "there is no library to try";
  bool found_file = false;
  for (const std::string& candidate : candidates) {
    if (void* handle = ::dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
      failure.clear();
      return Library(handle);
    }
    // The first reason is kept, unless a later library exists: why that fails says more than "not found".
    const char* reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): its buffer is per thread
    const bool exists = ::access(candidate.c_str(), F_OK) == 0;
    if (&candidate == candidates.data() || (exists && !found_file)) {
      failure = reason != nullptr ? reason : candidate + " does not load";
    }
    found_file |= exists;
  }
  return std::nullopt;
}

void* Library::symbol(const char* name) const { return ::dlsym(handle_, name); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Ingot never sets one
  return value != nullptr ? value : "";
}

std::string folder_of_own_binary() {
  static const char landmark = 0;
  Dl_info binary = {};
#ifdef __GLIBC__
  // For the program itself dladdr gives argv[0], which need not be a path.
  link_map* entry = nullptr;
  if (::dladdr1(&landmark, &binary, reinterpret_cast<void**>(&entry), RTLD_DL_LINKMAP) == 0) return "";
  const char* const path = entry->l_name[0] == '\0' ? "/proc/self/exe" : entry->l_name;
#else
  if (::dladdr(&landmark, &binary) == 0) return "";
  const char* const path = binary.dli_fname;
#endif
  std::error_code failure;
  return std::filesystem::canonical(path, failure).parent_path();
}

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) == 1; }

bool errors_go_to_terminal() { return is_terminal(stderr) && environment("TERM") != "dumb"; }

std::vector<std::string> arguments(int count, char** words) { return {words, words + count}; }

std::filesystem::path native_path(const std::string& path) { return path; }

std::string text_of_path(const std::filesystem::path& path) { return path; }

}  // namespace ingot::os
