#include "core/os_library.h"

#include <dlfcn.h>
#ifdef __linux__
#include <link.h>
#endif

#include <filesystem>
#include <mutex>

#include "ingot_internal/process.h"

namespace ingot::os {
namespace {

struct PythonPackageFolders {
  std::mutex mutex;
  std::vector<std::string> folders;
};

PythonPackageFolders& known_package_folders() {
  static auto* const known = new PythonPackageFolders;
  return *known;
}

}  // namespace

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

void set_python_package_folders(std::vector<std::string> folders) {
  const std::lock_guard lock(known_package_folders().mutex);
  known_package_folders().folders = std::move(folders);
}

std::vector<std::string> python_package_folders() {
  const std::lock_guard lock(known_package_folders().mutex);
  return known_package_folders().folders;
}

}  // namespace ingot::os
