#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Unless a function says otherwise, its text must be valid UTF-8.
namespace ingot::text {

/// The length of the longest start of any bytes that is valid UTF-8.
std::size_t valid_length(std::string_view bytes);
inline bool is_utf8(std::string_view bytes) { return valid_length(bytes) == bytes.size(); }
/// Takes the whole characters off `bytes`, with U+FFFD for what can never be one. A character that has only
/// begun stays, unless `is_last`.
std::string take_characters(std::string& bytes, bool is_last);

struct Character {
  char32_t code;
  std::string_view bytes;
};
Character first_character(std::string_view text);
Character last_character(std::string_view text);
void append(std::string& text, char32_t code);

template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const Character character = first_character(text);
    visit(character);
    text.remove_prefix(character.bytes.size());
  }
}

/// The first character, with those that a reader takes for a part of it.
std::string_view first_grapheme(std::string_view text);

bool is_white_space(char32_t code);
bool is_word_character(char32_t code);
bool is_mark(char32_t code);
bool is_nonspacing_mark(char32_t code);
/// Control, format and private-use characters.
bool is_invisible(char32_t code);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);
std::string lower_cased(std::string_view text);
/// NFD, NFC, NFKD or NFKC.
std::string in_normal_form(std::string_view text, bool compatible, bool composed);

/// Byte-level tokenizers spell each byte as one printable character.
std::string spelled_bytes(std::string_view bytes);
/// Text with other characters is returned as it is.
std::string unspelled_bytes(std::string_view text);

}  // namespace ingot::text
