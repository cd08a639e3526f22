#include "core/os_library.h"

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

void set_python_package_folders(std::vector<std::string> folders) {
  const std::lock_guard lock(known_package_folders().mutex);
  known_package_folders().folders = std::move(folders);
}

std::vector<std::string> python_package_folders() {
  const std::lock_guard lock(known_package_folders().mutex);
  return known_package_folders().folders;
}

}  // namespace ingot::os
