// What is the same on every system. The rest is in posix/ and windows/.
#include "core/os.h"

#include <algorithm>

#include "core/fail.h"

namespace ingot::os {

bool MappedFile::is_owned_by(const std::shared_ptr<const void>& owner) {
  return std::get_deleter<Unmap>(owner) != nullptr;
}

std::string folder_of(const std::string& path) {
  constexpr bool kHasBackslashes = std::filesystem::path::preferred_separator == '\\';
  return path.substr(0, path.find_last_of(kHasBackslashes ? "/\\:" : "/") + 1);
}

bool is_directory(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_directory(native_path(path), absent);
}

void create_directories(const std::string& path) {
  std::error_code failure;
  std::filesystem::create_directories(native_path(path), failure);
  if (!is_directory(path)) fail("{}: cannot create this folder: {}", path, failure.message());
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(native_path(folder), failure), end; !failure && entry != end;
       entry.increment(failure))
    names.push_back(text_of_path(entry->path().filename()));
  if (failure) fail("{}: cannot list this folder: {}", folder, failure.message());
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace ingot::os
