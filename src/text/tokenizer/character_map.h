#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::text {

/// SentencePiece's precompiled normalizer: a double-array trie that leads from text to its replacement.
class CharacterMap {
 public:
  explicit CharacterMap(std::string_view base64);
  std::string apply(std::string_view text) const;

 private:
  /// For the shortest start of `text` that has one.
  std::optional<std::string_view> replacement(std::string_view text) const;

  std::vector<std::uint32_t> trie_;
  /// Each ends with a zero byte.
  std::string replacements_;
};

}  // namespace ingot::text
