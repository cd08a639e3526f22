#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/chat_format.h"
#include "text/sampling.h"

namespace ingot::text {

/// What a file says about the language model in it; see docs/language-models.md.
struct ModelFacts {
  /// Throws if `forward` is not what a language model has.
  ModelFacts(const Program& program, const Method& forward);

  /// Of one token.
  TensorType logits;
  std::int64_t context_length = 0;
  /// The most tokens that one call takes.
  std::int64_t chunk_length = 0;
  /// `forward` takes the position of each token, not only of the first.
  bool takes_all_positions = false;
  /// Its attention is over a cache of `context_length` keys, and sees none after the present position.
  bool has_causal_cache = false;
  /// Its state is a cache by position, so that it can go on from any earlier token.
  bool can_rewind = false;
  std::vector<TokenId> stop_tokens;
  Sampling sampling;
  std::optional<ChatFormat> chat_format;
  std::string why_no_chat = "it was not written by `ingot export`";
};

bool has_language_settings(const Program& program);
/// Throws if the file has none.
Tokenizer stored_tokenizer(const Program& program);

}  // namespace ingot::text
