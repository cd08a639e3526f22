#include "text/tokenizer/normalizer.h"

#include <algorithm>

#include "text/tokenizer/character_map.h"
#include "text/tokenizer/limits.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

bool is_within(char32_t code, std::initializer_list<std::pair<char32_t, char32_t>> ranges) {
  return std::ranges::any_of(ranges, [&](auto range) { return code >= range.first && code <= range.second; });
}

/// Drops some characters, and makes spaces of others.
std::string cleaned(std::string_view text, bool (*is_dropped)(char32_t),
                    bool (*is_space)(char32_t) = nullptr) {
  std::string result;
  for_each_character(text, [&](Character character) {
    if (!is_dropped(character.code))
      result += is_space != nullptr && is_space(character.code) ? " " : character.bytes;
  });
  return result;
}

std::string with_spaced_ideographs(std::string_view text) {
  std::string result;
  for_each_character(text, [&](Character character) {
    const bool is_ideograph = is_within(character.code, {{0x3400, 0x4DBF},
                                                         {0x4E00, 0x9FFF},
                                                         {0xF900, 0xFAFF},
                                                         {0x20000, 0x2A6DF},
                                                         {0x2A700, 0x2B81F},
                                                         {0x2B920, 0x2CEAF},
                                                         {0x2F800, 0x2FA1F}});
    const std::string_view space = is_ideograph ? " " : "";
    result.append(space).append(character.bytes).append(space);
  });
  return result;
}

Normalizer::Step bert_normalizer(const Json& step) {
  const bool lowers = field_or(step, "lowercase", true);
  return [lowers, cleans = field_or(step, "clean_text", true),
          spaces = field_or(step, "handle_chinese_chars", true),
          strips = field_or(step, "strip_accents", lowers)](std::string_view original) {
    const auto is_control = [](char32_t code) {
      return code == 0xFFFD || (is_invisible(code) && code != '\t' && code != '\n' && code != '\r');
    };
    std::string text = cleans ? cleaned(original, is_control, is_white_space) : std::string(original);
    if (spaces) text = with_spaced_ideographs(text);
    if (strips) text = cleaned(in_normal_form(text, false, false), is_nonspacing_mark);
    return lowers ? lower_cased(text) : text;
  };
}

std::string cleaned_for_translation(std::string_view text) {
  const auto is_control = [](char32_t code) {
    return is_within(code, {{1, 8}, {0xB, 0xB}, {0xE, 0x1F}, {0x7F, 0x7F}, {0x8F, 0x8F}, {0x9F, 0x9F}});
  };
  const auto is_gap = [](char32_t code) {
    return is_within(code, {{9, 0xD},
                            {0x1680, 0x1680},
                            {0x200B, 0x200F},
                            {0x2028, 0x2029},
                            {0x2581, 0x2581},
                            {0xFEFF, 0xFEFF},
                            {0xFFFD, 0xFFFD}});
  };
  return cleaned(text, is_control, is_gap);
}

Normalizer::Step normalizer_step(const Json& step) {
  const std::string& type = string_of(step.at("type"));
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return [compatible = type[2] == 'K', composed = type.back() == 'C'](std::string_view text) {
      return in_normal_form(text, compatible, composed);
    };
  }
  if (type == "Replace") {
    return [pattern = Pattern::read(step.at("pattern")), content = checked_token(step.at("content"))](
               std::string_view text) { return pattern.replace_all(text, content); };
  }
  if (type == "Prepend") {
    return [prefix = checked_token(step.at("prepend"))](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    };
  }
  if (type == "Strip") {
    return [left = field_or(step, "strip_left", true),
            right = field_or(step, "strip_right", true)](std::string_view text) {
      text = left ? without_leading_space(text) : text;
      return std::string(right ? without_trailing_space(text) : text);
    };
  }
  if (type == "Precompiled") {
    return [map = CharacterMap(string_of(step.at("precompiled_charsmap")))](std::string_view text) {
      return map.apply(text);
    };
  }
  if (type == "StripAccents") return [](std::string_view text) { return cleaned(text, is_mark); };
  if (type == "BertNormalizer") return bert_normalizer(step);
  if (type == "Lowercase") return lower_cased;
  if (type == "Nmt") return cleaned_for_translation;
  if (type == "ByteLevel") return spelled_bytes;
  fail_unsupported("the normalizer \"{}\" is not supported", type);
}

}  // namespace

Normalizer::Normalizer(const Json& description) {
  for (const Json* step : steps_of(description, "normalizers")) steps_.push_back(normalizer_step(*step));
}

std::string Normalizer::apply(std::string_view text) const {
  std::string result(text);
  for (const Step& step : steps_) {
    result = step(result);
    check_growth(result.size(), text.size());
  }
  return result;
}

}  // namespace ingot::text
