#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

using TokenId = std::int32_t;

/// What a tokenizer.json of Hugging Face describes. Copies share it, and it is safe to use from any thread.
class Tokenizer {
 public:
  static Tokenizer load(const std::string& path);
  static Tokenizer parse(std::string_view json);

  /// `text` must be UTF-8. Where it spells a special token, it gives that token. With `add_special_tokens`
  /// the ids also get what the model expects round a text, such as a first token.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens = false) const;
  /// Always UTF-8: bytes that make no character become U+FFFD.
  std::string decode(std::span<const TokenId> ids, bool skip_special_tokens = false) const;

  /// For Ingot's own use.
  class Impl;
  friend const Impl& implementation_of(const Tokenizer& tokenizer) { return *tokenizer.impl_; }

 private:
  explicit Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

}  // namespace ingot
