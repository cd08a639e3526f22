#pragma once

#include <string>

namespace ingot::testing {

/// tests/data of the checkout: INGOT_PROJECT_DIR at run time, or the one that was built.
std::string test_data_dir();
/// The shared corpus: INGOT_SHARED_DIR, or `shared` beside the checkout. It may not exist.
std::string shared_dir();

}  // namespace ingot::testing
