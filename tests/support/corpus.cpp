#include "support/corpus.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/os.h"
#include "formats/npy/npy.h"
#include "support/paths.h"
#include "support/scratch.h"
#include "tools/model_file.h"

namespace ingot::testing {
namespace {

ProgramCase read_case(const std::string& root, const std::string& path) {
  ProgramCase test;
  test.name = path;
  std::replace_if(
      test.name.begin(), test.name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  test.folder = root + "/" + path;
  const auto facts = nlohmann::json::parse(file_content(test.folder + "/case.json"));
  test.method = facts.at("method");
  test.tolerance = {facts.at("rtol"), facts.at("atol")};
  for (const std::string& name : facts.value("data", std::vector<std::string>())) {
    test.data_files.push_back(test.folder + "/" + name);
  }
  return test;
}

std::vector<ProgramCase> find_cases() {
  std::vector<ProgramCase> cases;
  std::set<std::string> seen;
  for (const std::string& root : {test_data_dir() + "/programs", shared_dir() + "/programs"}) {
    for (const std::string& file : os::matching_paths(root + "/*/*/case.json")) {
      const std::string path = file.substr(root.size() + 1, file.rfind('/') - root.size() - 1);
      if (seen.insert(path).second) cases.push_back(read_case(root, path));
    }
  }
  return cases;
}

std::vector<Tensor> numbered_arrays(const std::string& prefix) {
  std::vector<Tensor> arrays(os::matching_paths(prefix + "*.npy").size());
  for (std::size_t i = 0; i < arrays.size(); ++i)
    arrays[i] = formats::npy::load(fmt::format("{}{}.npy", prefix, i));
  return arrays;
}

}  // namespace

std::vector<Tensor> ProgramCase::inputs() const { return numbered_arrays(folder + "/input"); }

std::vector<Tensor> ProgramCase::expected() const { return numbered_arrays(folder + "/expected"); }

formats::Routine ProgramCase::read() const {
  return tools::read_routine(model(), method, {.data_files = data_files});
}

tools::FirstCall ProgramCase::lower() const { return {read().function, inputs(), Device::cpu()}; }

const std::vector<ProgramCase>& program_cases() {
  static const std::vector<ProgramCase> cases = find_cases();
  return cases;
}

ProgramCase frozen_case(const std::string& path) { return read_case(test_data_dir() + "/programs", path); }

std::string frozen_program(const std::string& path) { return test_data_dir() + "/programs/" + path; }

}  // namespace ingot::testing
