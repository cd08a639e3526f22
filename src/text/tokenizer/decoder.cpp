#include "text/tokenizer/decoder.h"

#include <charconv>

#include "text/tokenizer/limits.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

std::string byte_of_fallback(const std::string& token, bool /*is_first*/) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return token;
  unsigned char byte = 0;
  const bool is_byte = std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : token;
}

Decoder::Step word_piece_decoder(const Json& step) {
  return [prefix = field_or<std::string>(step, "prefix", "##"), cleans = field_or(step, "cleanup", true)](
             const std::string& token, bool is_first) {
    std::string text = is_first                    ? token
                       : token.starts_with(prefix) ? token.substr(prefix.size())
                                                   : ' ' + token;
    if (!cleans) return text;
    for (const std::string_view spaced : {" .", " ?", " !", " ,", " n't", " 'm", " 's", " 've", " 're"})
      text = Pattern::literal(std::string(spaced)).replace_all(text, spaced.substr(1));
    return text;
  };
}

/// After "Fuse" it applies to the whole text, and so to the first token.
Decoder::Step stripping_decoder(const Json& step, bool is_fused) {
  if (field_or(step, "stop", 0) != 0)
    fail_unsupported("it strips the end of the text, which a stream cannot do");
  return [content = checked_token(step.at("content")), count = field_or<std::uint8_t>(step, "start", 0),
          is_fused](const std::string& token, bool is_first) {
    std::string_view rest = token;
    for (int i = 0; i < count && (is_first || !is_fused) && rest.starts_with(content); ++i)
      rest.remove_prefix(content.size());
    return std::string(rest);
  };
}

Decoder::Step replacing_decoder(Pattern pattern, std::string content, std::string content_in_first) {
  return [=](const std::string& token, bool is_first) {
    return is_utf8(token) ? pattern.replace_all(token, is_first ? content_in_first : content) : token;
  };
}

Decoder::Step decoder_step(const Json& step, bool is_fused) {
  const std::string& type = string_of(step.at("type"));
  if (type == "ByteLevel")
    return [](const std::string& token, bool /*is_first*/) {
      return is_utf8(token) ? unspelled_bytes(token) : token;
    };
  if (type == "ByteFallback") return byte_of_fallback;
  if (type == "WordPiece") return word_piece_decoder(step);
  if (type == "Strip") return stripping_decoder(step, is_fused);
  if (type == "BPEDecoder")
    return replacing_decoder(Pattern::literal(checked_token(step.at("suffix"))), " ", " ");
  if (type == "Metaspace")
    return replacing_decoder(Pattern::literal(checked_token(step.at("replacement"))), " ",
                             prepend_scheme_of(step) == "never" ? " " : "");
  if (type == "Replace") {
    const std::string& content = checked_token(step.at("content"));
    return replacing_decoder(Pattern::read(step.at("pattern")), content, content);
  }
  fail_unsupported("the decoder \"{}\" is not supported", type);
}

}  // namespace

Decoder::Decoder(const Json& description) {
  if (description.is_null())
    steps_.emplace_back(
        [](const std::string& token, bool is_first) { return is_first ? token : ' ' + token; });
  bool is_fused = false;
  for (const Json* step : steps_of(description, "decoders")) {
    const Json& type = step->at("type");
    if (type != "Fuse") steps_.push_back(decoder_step(*step, is_fused));
    is_fused = is_fused || type == "Fuse" || type == "ByteLevel";
    ends_words_with_spaces_ = ends_words_with_spaces_ || type == "BPEDecoder";
  }
}

std::string Decoder::bytes_of(std::string token, bool is_first) const {
  const std::size_t original_bytes = token.size();
  for (const Step& step : steps_) {
    token = step(token, is_first);
    check_growth(token.size(), original_bytes);
  }
  return token;
}

}  // namespace ingot::text
