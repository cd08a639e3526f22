#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "text/sequence.h"
#include "text/stop_strings.h"
#include "text/tokenizer/tokenizer.h"

namespace ingot {

class Generation::Impl {
 public:
  using Clock = std::chrono::steady_clock;
  struct Prompt {
    std::vector<TokenId> ids;
    /// The new text goes on from it, and is not a reply.
    bool is_continued = true;
    Clock::duration encoding_time{};
  };
  using FindSequence = std::function<std::shared_ptr<text::Sequence>(std::span<const TokenId> prompt)>;

  /// Checks the prompt and the options. `context` starts its error messages.
  Impl(std::string context, const text::ModelFacts& facts, Tokenizer tokenizer, Prompt prompt,
       const GenerateOptions& options, const FindSequence& find_sequence);

  std::optional<std::string> next();
  /// Leaves the text as it stands, and lets go of the sequence.
  void end(StopReason reason);

  std::atomic<bool> is_cancelled = false;
  bool has_failed = false;
  StopReason stop_reason = StopReason::None;
  Prompt prompt;
  std::vector<TokenId> ids;
  std::string text;
  std::int64_t cached_tokens = 0;
  Clock::duration time_to_first_token{};
  Clock::duration time_after_first_token{};

 private:
  TokenId first_token();
  /// May give no text.
  std::string step();

  std::string context_;
  Tokenizer tokenizer_;
  text::TextStream stream_;
  text::StopStrings stop_strings_;
  std::vector<TokenId> stop_tokens_;
  text::Sampling sampling_;
  std::int64_t most_tokens_;
  StopReason reason_at_most_;
  std::shared_ptr<text::Sequence> sequence_;
  Clock::time_point first_token_at_;
};

}  // namespace ingot
