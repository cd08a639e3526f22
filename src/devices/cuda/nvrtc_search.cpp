#include "devices/cuda/nvrtc_search.h"

#include <algorithm>
#include <sstream>

#include "core/os.h"
#include "core/os_library.h"

namespace ingot::cuda {
namespace {

class CandidateList {
 public:
  void add_toolkit(const std::string& folder) { add(folder, "/lib*"); }
  void add_packages(const std::string& folder) { add(folder, "/nvidia/*/lib"); }
  /// `prefix` has bin and lib in it.
  void add_environment(const std::string& prefix) { add(prefix, "/lib*/python3*/*-packages/nvidia/*/lib"); }
  std::vector<std::string> paths() && { return std::move(paths_); }

 private:
  void add(const std::string& folder, const std::string& pattern) {
    // Never relative: a library must not be loaded from wherever the user happens to be.
    if (!folder.starts_with('/')) return;
    const std::vector<std::string> found =
        os::matching_paths(os::as_pattern(folder) + pattern + "/libnvrtc.so.1[0-9]");
    paths_.insert(paths_.end(), found.rbegin(), found.rend());
  }

  std::vector<std::string> paths_{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
};

/// Empty for an empty path.
std::string under(const std::string& folder, const char* path) { return folder.empty() ? "" : folder + path; }

}  // namespace

std::vector<std::string> nvrtc_candidates() {
  if (std::string given = os::environment("INGOT_NVRTC"); !given.empty()) return {std::move(given)};
  CandidateList list;
  list.add_toolkit(os::environment("CUDA_HOME"));
  list.add_toolkit("/usr/local/cuda");
  for (const std::string& folder : os::python_package_folders()) list.add_packages(folder);
  // pip puts the commands into an environment's bin, and the libraries into site-packages/ingot.
  const std::string above_binary = under(os::folder_of_own_binary(), "/..");
  list.add_packages(above_binary);
  list.add_environment(above_binary);
  list.add_environment(os::environment("VIRTUAL_ENV"));
  list.add_environment(os::environment("CONDA_PREFIX"));
  list.add_toolkit(os::environment("CONDA_PREFIX"));
  list.add_environment(under(os::environment("HOME"), "/.local"));
  std::istringstream programs(os::environment("PATH"));
  for (std::string folder; std::getline(programs, folder, ':');) list.add_environment(under(folder, "/.."));
  const std::vector<std::string> toolkits = os::matching_paths("/usr/local/cuda-*");
  std::for_each(toolkits.rbegin(), toolkits.rend(), [&](const auto& folder) { list.add_toolkit(folder); });
  return std::move(list).paths();
}

}  // namespace ingot::cuda
