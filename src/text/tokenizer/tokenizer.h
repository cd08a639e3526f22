#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ingot/tokenizer.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace ingot {

class Tokenizer::Impl {
 public:
  explicit Impl(const text::Json& description);

  /// The stretches `plain`, which are in order, give no special token.
  std::vector<TokenId> encode(std::string_view text, std::span<const text::Stretch> plain = {}) const;
  /// Adds the tokens that the model expects round a text.
  std::vector<TokenId> framed(std::vector<TokenId> ids) const;
  /// Those of them that come first.
  const std::vector<TokenId>& opening() const { return opening_; }

  /// Null for an id that has no token.
  const std::string* token(TokenId id) const;
  bool is_special(TokenId id) const { return added_.is_special(id); }
  const text::Decoder& decoder() const { return decoder_; }

 private:
  void read_frame(const text::Json& step);
  std::vector<text::Stretch> once_normalized(std::string_view text, text::Stretch part,
                                             std::span<const text::Stretch> plain) const;

  text::Normalizer normalizer_;
  text::PreTokenizer pre_tokenizer_;
  text::Vocabulary vocabulary_;
  std::unique_ptr<const text::TokenModel> model_;
  text::AddedTokens added_;
  text::Decoder decoder_;
  std::vector<TokenId> opening_;
  std::vector<TokenId> closing_;
};

namespace text {

/// Throws unless `text` is UTF-8. `what` is for that message.
void require_utf8(std::string_view text, std::string_view what);

/// Decodes tokens as they come, into whole characters.
class TextStream {
 public:
  /// A text that continues another keeps the space before its first word.
  TextStream(const Tokenizer::Impl& tokenizer, bool skips_special, bool continues = false)
      : tokenizer_(tokenizer), skips_special_(skips_special), is_first_(!continues) {}

  /// An id that has no token gives nothing: models have more rows than their tokenizers have tokens.
  std::string add(TokenId id);
  std::string finish();

 private:
  const Tokenizer::Impl& tokenizer_;
  bool skips_special_;
  bool is_first_;
  bool owes_space_ = false;
  std::string bytes_;
};

}  // namespace text
}  // namespace ingot
