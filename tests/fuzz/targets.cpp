#include "fuzz/targets.h"

#include "core/os.h"
#include "support/paths.h"
#include "support/scratch.h"

namespace ingot::fuzz {

bool Target::accepts(formats::Bytes input) const {
  try {
    read(input);
    return true;
  } catch (const Error&) {
    return false;
  }
}

const std::vector<Target>& targets() {
  static const std::vector<Target> all = [] {
    std::vector<Target> found = program_targets();
    for (Target& target : tensor_targets()) found.push_back(std::move(target));
    for (Target& target : text_targets()) found.push_back(std::move(target));
    return found;
  }();
  return all;
}

Seeds files_like(const std::string& pattern) {
  constexpr std::size_t kLargestSeed = 16 << 10;
  Seeds seeds;
  for (const std::string& root : {testing::test_data_dir(), testing::shared_dir()}) {
    for (const std::string& path : os::matching_paths(root + "/" + pattern)) {
      std::string content = testing::file_content(path);
      if (content.size() <= kLargestSeed) seeds.push_back(std::move(content));
    }
  }
  return seeds;
}

}  // namespace ingot::fuzz
