#include "core/os_library.h"

#include <dlfcn.h>
#ifdef __linux__
#include <link.h>
#endif

#include <filesystem>

namespace ingot::os {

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

}  // namespace ingot::os
