#pragma once

#include <cstddef>

// What a file may ask for. docs/checkpoints.md lists these; each is far above what real files need.
namespace ingot::checkpoint::limits {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;

inline constexpr int kDepth = 1000;
inline constexpr std::size_t kValues = std::size_t{1} << 24;
inline constexpr std::size_t kRank = 64;
inline constexpr std::size_t kJsonBytes = 100 * kMiB;

/// Shared containers multiply paths, so a small file could otherwise have astronomically many names.
inline constexpr std::size_t kNames = std::size_t{1} << 20;
inline constexpr std::size_t kNameBytes = 256 * kMiB;

constexpr std::size_t inflated_bytes(std::size_t file_size) { return kGiB + 100 * file_size; }
/// What a pickle may duplicate by using a value many times.
constexpr std::size_t copied_bytes(std::size_t pickle_size) { return 64 * kMiB + 8 * pickle_size; }
/// What expanded, overlapping and shared views may take once each is row-major.
constexpr std::size_t row_major_bytes(std::size_t storage_size) { return 4 * kGiB + 64 * storage_size; }

}  // namespace ingot::checkpoint::limits
