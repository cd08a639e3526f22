#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/digest.h"

// Compiled kernels and tuning results, shared between processes. It lives where set_cache_dir says, or in
// INGOT_CACHE_DIR, or the user's cache folder. A missing, damaged or read-only cache costs time and never
// throws.
namespace ingot::disk_cache {

std::optional<std::string> find(std::string_view shelf, Digest key);
void put(std::string_view shelf, Digest key, std::string_view content);

/// Empty if the user has no home.
std::string folder();

/// Notes an entry that was needed to open a device, whichever folder was in use then.
void keep_for_preparing(std::string_view shelf, Digest key, std::string_view content);
/// Writes those entries, and marks the folder as prepared for this device. Throws if it cannot be written.
void mark_prepared(const std::string& identity, const std::string& description);
/// Gives a notice, once, if the folder was prepared only for other devices.
void notice_if_prepared_for_another(const std::string& identity, const std::string& description);

}  // namespace ingot::disk_cache
