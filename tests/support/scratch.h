#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::testing {

/// A fresh folder that is removed with all it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }
  std::string path(std::string_view name) const { return path_ + "/" + std::string(name); }
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view content) const;
  /// Sorted, with the hidden ones.
  std::vector<std::string> names() const;

 private:
  std::string path_;
};

std::string file_content(const std::string& path);

}  // namespace ingot::testing
