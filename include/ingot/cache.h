#pragma once

#include <string>

namespace ingot {

/// Where this process keeps compiled kernels and tuning results from now on, in place of INGOT_CACHE_DIR or
/// the user's cache folder; an empty string goes back to those. It may be read-only, as one that
/// Program::prepare has filled and an application ships. Call it before a device is opened.
void set_cache_dir(const std::string& folder);

}  // namespace ingot
