#include "text/tokenizer/character_map.h"

#include <cstring>

#include "text/tokenizer/limits.h"
#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const std::size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) fail("its character map is not base64");
    bits = (bits << 6) | static_cast<std::uint32_t>(value);
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

[[noreturn]] void fail_damaged_map() { fail("the tokenizer's character map is damaged"); }

}  // namespace

CharacterMap::CharacterMap(std::string_view base64) {
  const std::string bytes = from_base64(base64);
  std::uint32_t trie_bytes = 0;
  if (bytes.size() < sizeof trie_bytes) fail_damaged_map();
  std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > bytes.size() - sizeof trie_bytes)
    fail_damaged_map();
  trie_.resize(trie_bytes / 4);
  std::memcpy(trie_.data(), bytes.data() + sizeof trie_bytes, trie_bytes);
  replacements_ = bytes.substr(sizeof trie_bytes + trie_bytes);
}

std::optional<std::string_view> CharacterMap::replacement(std::string_view text) const {
  const auto unit_at = [&](std::size_t place) { return place < trie_.size() ? trie_[place] : 0; };
  const auto offset_of = [](std::uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); };
  std::size_t place = offset_of(trie_[0]);
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const std::uint32_t unit = unit_at(place ^= byte);
    if (byte == 0 || (unit & 0x800000FF) != byte) break;
    place ^= offset_of(unit);
    const bool has_leaf = (unit & 0x100) != 0;
    if (!has_leaf) continue;
    const std::size_t start = unit_at(place) & 0x7FFFFFFF;
    if (start > replacements_.size()) fail_damaged_map();
    const std::string_view found = replacements_.c_str() + start;
    if (!is_utf8(found)) fail_damaged_map();
    return found;
  }
  return std::nullopt;
}

std::string CharacterMap::apply(std::string_view text) const {
  // As the tokenizers package does it: short graphemes whole, the others character by character.
  constexpr std::size_t kLongestWholeGrapheme = 5;
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view grapheme = first_grapheme(rest);
    rest.remove_prefix(grapheme.size());
    if (const auto whole = grapheme.size() <= kLongestWholeGrapheme ? replacement(grapheme) : std::nullopt) {
      result += *whole;
      check_growth(result.size(), text.size());
      continue;
    }
    for_each_character(grapheme, [&](Character character) {
      result += replacement(character.bytes).value_or(character.bytes);
      check_growth(result.size(), text.size());
    });
  }
  return result;
}

}  // namespace ingot::text
