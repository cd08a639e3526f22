#include "support/paths.h"

#include "core/os.h"

namespace ingot::testing {
namespace {

std::string project_dir() {
  const std::string given = os::environment("INGOT_PROJECT_DIR");
  return given.empty() ? INGOT_PROJECT_DIR : given;
}

}  // namespace

std::string test_data_dir() { return project_dir() + "/tests/data"; }

std::string shared_dir() {
  const std::string given = os::environment("INGOT_SHARED_DIR");
  return given.empty() ? project_dir() + "/../shared" : given;
}

}  // namespace ingot::testing
