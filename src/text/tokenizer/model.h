#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace ingot::text {

/// Whether a token may stand for the text that it spells.
using TokenFilter = std::function<bool(TokenId)>;

/// Cuts a word into the tokens of a vocabulary, which must outlive it.
class TokenModel {
 public:
  virtual ~TokenModel() = default;
  virtual void append_tokens(const std::string& word, const TokenFilter& is_allowed,
                             std::vector<TokenId>& ids) const = 0;
};

std::unique_ptr<const TokenModel> read_model(const Json& description, const Vocabulary& vocabulary);
std::unique_ptr<const TokenModel> read_byte_pair_model(const Json& description, const Vocabulary& vocabulary);

}  // namespace ingot::text
