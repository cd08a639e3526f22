#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace ingot {

/// A 128-bit hash that stands for its content in caches.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  static Digest of(const void* bytes, std::size_t size);
  static Digest of(std::string_view text) { return of(text.data(), text.size()); }
  std::string hex() const;
  auto operator<=>(const Digest&) const = default;  // NOLINT(modernize-use-nullptr): clang 14 errs
};

/// Folds `value` into a hash for an in-memory table.
constexpr std::size_t hash_combine(std::size_t seed, std::uint64_t value) {
  const std::uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return mixed ^ (mixed >> 29);
}

}  // namespace ingot
