#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/vocabulary.h"

namespace ingot::text {

/// The tokens that are found in a text before the model sees it. Special ones mark its structure.
class AddedTokens {
 public:
  struct Token {
    std::string content;
    bool is_special = false;
    bool is_whole_word = false;
    bool takes_space_before = false;
    bool takes_space_after = false;
  };
  /// A token, or the text between two.
  struct Part {
    Stretch stretch;
    std::optional<TokenId> id;
  };

  AddedTokens(const Json& description, std::size_t vocabulary_size, const Normalizer& normalizer);

  const Token* find(TokenId id) const;
  bool is_special(TokenId id) const;
  bool has_normalized_special() const { return has_normalized_special_; }
  /// Some tokens are looked for before the text is normalized, and the others after. No special token is
  /// found that ends within one of `plain`, which are in order.
  std::vector<Part> split(std::string_view text, bool is_normalized, std::span<const Stretch> plain) const;

 private:
  std::unordered_map<TokenId, Token> tokens_;
  PrefixSet raw_;
  PrefixSet normalized_;
  bool has_normalized_special_ = false;
};

}  // namespace ingot::text
