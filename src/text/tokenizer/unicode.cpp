#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace ingot::text {
namespace {

/// Negative if no character starts there.
utf8proc_ssize_t read_character(std::string_view bytes, utf8proc_int32_t& code) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()), std::ssize(bytes), &code);
}

/// Whether more bytes could make a character of these.
bool begins_character(std::string_view bytes) {
  return std::ranges::any_of(std::array{'\x80', '\xA0'}, [&](char filler) {
    std::string filled(bytes);
    filled.resize(4, filler);
    utf8proc_int32_t code = 0;
    return read_character(filled, code) > std::ssize(bytes);
  });
}

bool has_category(char32_t code, std::initializer_list<utf8proc_category_t> categories) {
  return std::ranges::count(categories, utf8proc_category(static_cast<utf8proc_int32_t>(code))) > 0;
}

struct ByteSpelling {
  static constexpr char32_t kEnd = 256 + 68;
  std::array<char32_t, 256> code_of{};
  std::array<std::int16_t, kEnd> byte_of{};
};

constexpr ByteSpelling kByteSpelling = [] {
  ByteSpelling table;
  table.byte_of.fill(-1);
  char32_t spare = 256;
  for (std::int16_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    table.code_of[byte] = is_printable ? byte : spare++;
    table.byte_of[table.code_of[byte]] = byte;
  }
  return table;
}();

}  // namespace

std::size_t valid_length(std::string_view bytes) {
  std::size_t length = 0;
  for (utf8proc_int32_t code = 0; length < bytes.size();) {
    const utf8proc_ssize_t step = read_character(bytes.substr(length), code);
    if (step < 0) break;
    length += step;
  }
  return length;
}

std::string take_characters(std::string& bytes, bool is_last) {
  std::string text;
  std::string_view rest = bytes;
  for (;;) {
    const std::size_t valid = valid_length(rest);
    text += rest.substr(0, valid);
    rest.remove_prefix(valid);
    std::size_t begun = 0;
    while (begun < rest.size() && begins_character(rest.substr(0, begun + 1))) ++begun;
    if (rest.empty() || (begun == rest.size() && !is_last)) break;
    append(text, 0xFFFD);
    rest.remove_prefix(std::max<std::size_t>(begun, 1));
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = read_character(text, code);
  return {static_cast<char32_t>(code), text.substr(0, length)};
}

Character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while ((static_cast<unsigned char>(text[start]) & 0xC0) == 0x80) --start;
  return first_character(text.substr(start));
}

void append(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(bytes.begin(), bytes.begin() + length);
}

std::string_view first_grapheme(std::string_view text) {
  Character previous = first_character(text);
  std::size_t length = previous.bytes.size();
  for (utf8proc_int32_t state = 0; length < text.size(); length += previous.bytes.size()) {
    const Character next = first_character(text.substr(length));
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(previous.code),
                                         static_cast<utf8proc_int32_t>(next.code), &state)) {
      break;
    }
    previous = next;
  }
  return text.substr(0, length);
}

bool is_white_space(char32_t code) {
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         has_category(code, {UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZL, UTF8PROC_CATEGORY_ZP});
}

bool is_word_character(char32_t code) {
  return is_mark(code) || code == 0x200C || code == 0x200D ||
         has_category(
             code, {UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LT, UTF8PROC_CATEGORY_LM,
                    UTF8PROC_CATEGORY_LO, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NL, UTF8PROC_CATEGORY_PC});
}

bool is_mark(char32_t code) {
  return has_category(code, {UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MC, UTF8PROC_CATEGORY_ME});
}

bool is_nonspacing_mark(char32_t code) { return has_category(code, {UTF8PROC_CATEGORY_MN}); }

bool is_invisible(char32_t code) {
  return has_category(code, {UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CF, UTF8PROC_CATEGORY_CO});
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code))
    text.remove_prefix(first_character(text).bytes.size());
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_white_space(last_character(text).code))
    text.remove_suffix(last_character(text).bytes.size());
  return text;
}

std::string lower_cased(std::string_view text) {
  constexpr char32_t kDottedCapitalI = 0x130;  // the one letter whose lower case is two characters
  std::string lower;
  for_each_character(text, [&](Character character) {
    append(lower, utf8proc_tolower(static_cast<utf8proc_int32_t>(character.code)));
    if (character.code == kDottedCapitalI) append(lower, 0x307);
  });
  return lower;
}

std::string in_normal_form(std::string_view text, bool compatible, bool composed) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (compatible ? UTF8PROC_COMPAT : 0) |
                                                      (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  std::vector<utf8proc_int32_t> codes;
  for_each_character(text, [&](Character character) {
    std::array<utf8proc_int32_t, 32> parts{};
    const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code),
                                                           parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  });
  // utf8proc's own ordering takes quadratic time over a run of marks.
  const auto class_of = [](utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto first = codes.begin(); first != codes.end();) {
    first = std::ranges::find_if(first, codes.end(), class_of);
    const auto end = std::ranges::find(first, codes.end(), 0, class_of);
    std::ranges::stable_sort(first, end, {}, class_of);
    first = end;
  }
  // utf8proc takes this vowel for an empty ending of the syllable before it, and drops it.
  constexpr utf8proc_int32_t kHangulOYae = 0x11A7;
  std::string normal;
  for (auto first = codes.begin(); first != codes.end();) {
    const auto end = std::find(first + 1, codes.end(), kHangulOYae);
    const utf8proc_ssize_t count =
        composed ? utf8proc_normalize_utf32(&*first, end - first, options) : end - first;
    std::for_each_n(first, count, [&](utf8proc_int32_t code) { append(normal, code); });
    first = end;
  }
  return normal;
}

std::string spelled_bytes(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) append(text, kByteSpelling.code_of[static_cast<unsigned char>(byte)]);
  return text;
}

std::string unspelled_bytes(std::string_view text) {
  std::string bytes;
  bool is_spelling = true;
  for_each_character(text, [&](Character character) {
    is_spelling =
        is_spelling && character.code < ByteSpelling::kEnd && kByteSpelling.byte_of[character.code] >= 0;
    if (is_spelling) bytes += static_cast<char>(kByteSpelling.byte_of[character.code]);
  });
  return is_spelling ? bytes : std::string(text);
}

}  // namespace ingot::text
