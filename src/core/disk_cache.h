#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/digest.h"

// Compiled kernels and tuning results, shared between processes. It lives in INGOT_CACHE_DIR, or the user's
// cache folder. A missing, damaged or read-only cache costs time and never throws.
namespace ingot::disk_cache {

std::optional<std::string> find(std::string_view shelf, Digest key);
void put(std::string_view shelf, Digest key, std::string_view content);

}  // namespace ingot::disk_cache
