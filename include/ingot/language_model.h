#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/program.h"
#include "ingot/tokenizer.h"

namespace ingot {

/// What is left out comes from the file. The filters apply in the order in which they stand here.
struct GenerateOptions {
  /// Without it, the text goes on until a stop token or the end of the context.
  std::optional<std::int64_t> max_tokens;
  /// Divides the odds of the tokens that the text has already. 1 changes nothing.
  std::optional<double> repetition_penalty;
  /// 0 always takes the likeliest token.
  std::optional<double> temperature;
  /// Keeps this many of the likeliest tokens. 0 keeps all.
  std::optional<std::int64_t> top_k;
  /// Keeps the fewest tokens that have this probability together. 1 keeps all.
  std::optional<double> top_p;
  /// Keeps the tokens that are at least this likely beside the likeliest. 0 keeps all.
  std::optional<double> min_p;
  /// A new one each time if not given.
  std::optional<std::uint64_t> seed;
  /// The text ends before the first of these.
  std::vector<std::string> stop;
  /// Continues the prompt as it is, with no chat format round it.
  bool raw = false;
  /// Goes on past the model's stop tokens, as a benchmark must.
  bool ignore_stop_tokens = false;
};

enum class StopReason { None, StopToken, StopString, MaxTokens, ContextFull, Cancelled };

/// A text while it is being written. One thread at a time may use it, but any may cancel it.
class Generation {
 public:
  Generation(Generation&&) noexcept;
  Generation& operator=(Generation&&) noexcept;
  ~Generation();

  /// The next piece, which is whole UTF-8 and not empty, or nothing at the end.
  std::optional<std::string> next();
  /// Makes `next` end the text, within one step of the model or one chunk of the prompt.
  void cancel();

  /// All pieces so far.
  const std::string& text() const;
  const std::vector<TokenId>& prompt_ids() const;
  /// The tokens so far, with the stop token.
  const std::vector<TokenId>& ids() const;
  StopReason stop_reason() const;
  /// How many tokens of the prompt the model had read before, and so did not read again.
  std::int64_t cached_tokens() const;
  /// The time to encode the prompt, and from the first call of `next` to the first token.
  double first_token_ms() const;
  /// Of the tokens after the first.
  double tokens_per_second() const;

  /// For Ingot's own use.
  class Impl;
  explicit Generation(std::shared_ptr<Impl> impl);

 private:
  std::shared_ptr<Impl> impl_;
};

/// A conversation, with a cache of its own. One thread at a time may use it and its generations.
class Chat {
 public:
  Chat(Chat&&) noexcept;
  Chat& operator=(Chat&&) noexcept;
  ~Chat();

  /// The reply to `message`, which stays text even where it spells a special token. An earlier reply that has
  /// not ended is cut where it stands. A turn that throws is left out of the conversation.
  Generation send(std::string_view message, const GenerateOptions& options = {});

  /// For Ingot's own use.
  class Impl;
  explicit Chat(std::unique_ptr<Impl> impl);

 private:
  std::unique_ptr<Impl> impl_;
};

/// A file from `ingot export`, or one for ExecuTorch's LLM runner. Copies share it, and it is safe to use
/// from any thread. Its generations and chats share the weights, and may outlive it.
class LanguageModel {
 public:
  /// `tokenizer` stands in for the file's own, and is needed if that has none.
  static LanguageModel load(const std::string& path, const LoadOptions& options = {},
                            std::optional<Tokenizer> tokenizer = {});

  Device device() const;
  const Tokenizer& tokenizer() const;
  /// The most tokens that a prompt and its continuation have together.
  std::int64_t context_length() const;
  bool has_chat_format() const;

  /// Answers `prompt` as the first message of a chat, or continues it if the file has no chat format.
  Generation generate(std::string_view prompt, const GenerateOptions& options = {}) const;
  /// Continues these very tokens.
  Generation generate(std::span<const TokenId> prompt, const GenerateOptions& options = {}) const;
  /// Throws if the file has no chat format. Without `system`, the format's own message applies, if any.
  Chat chat(std::optional<std::string> system = {}) const;
  /// As Program::prepare, and for the samplers too.
  int prepare() const;

  /// For Ingot's own use.
  class Impl;

 private:
  explicit LanguageModel(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

}  // namespace ingot
