#include "text/generation.h"

#include "core/fork.h"
#include "core/memory_limit.h"
#include "ingot_internal/language.h"

namespace ingot {
namespace {

class GenerationCancellation final : public CancellationScope {
 public:
  explicit GenerationCancellation(const std::atomic<bool>& flag) : flag_(flag) {}
  bool is_cancelled() override { return flag_ || is_cancelled_outside(); }

 private:
  const std::atomic<bool>& flag_;
};

void check_prompt(std::span<const TokenId> ids, const text::ModelFacts& facts) {
  if (ids.empty()) fail("the prompt has no tokens");
  if (std::ssize(ids) >= facts.context_length) {
    fail(
        "the prompt has {} tokens, which leaves no room in the context of {}. Shorten it, start a new chat, "
        "or "
        "export the model with a larger --context",
        ids.size(), facts.context_length);
  }
  for (const TokenId id : ids) {
    if (id < 0 || id >= facts.logits.shape[0])
      fail("the prompt has the id {}, but the model has {} tokens", id, facts.logits.shape[0]);
  }
}

const std::vector<std::string>& checked_stops(const std::vector<std::string>& stops) {
  constexpr std::size_t kMostBytes = 1 << 16;
  std::size_t bytes = 0;
  for (const std::string& stop : stops) {
    if (stop.empty()) fail("a stop string is empty");
    bytes += stop.size();
    if (bytes > kMostBytes) fail("the stop strings have more than {} bytes", kMostBytes);
    text::require_utf8(stop, "a stop string");
  }
  return stops;
}

}  // namespace

Generation::Impl::Impl(std::string context, const text::ModelFacts& facts, Tokenizer tokenizer, Prompt given,
                       const GenerateOptions& options, const FindSequence& find_sequence)
    : prompt(std::move(given)),
      context_(std::move(context)),
      tokenizer_(std::move(tokenizer)),
      stream_(implementation_of(tokenizer_), /*skips_special=*/true, prompt.is_continued),
      stop_strings_(checked_stops(options.stop)),
      stop_tokens_(options.ignore_stop_tokens ? std::vector<TokenId>() : facts.stop_tokens),
      sampling_(facts.sampling.overridden(options)),
      most_tokens_(
          std::min(facts.context_length - std::ssize(prompt.ids), options.max_tokens.value_or(INT64_MAX))),
      reason_at_most_(most_tokens_ == options.max_tokens ? StopReason::MaxTokens : StopReason::ContextFull) {
  check_prompt(prompt.ids, facts);
  if (most_tokens_ < 0) fail("max_tokens is {}; it cannot be negative", most_tokens_);
  sequence_ = find_sequence(prompt.ids);
}

void Generation::Impl::end(StopReason reason) {
  if (stop_reason == StopReason::None) stop_reason = reason;
  sequence_.reset();
}

TokenId Generation::Impl::first_token() {
  const Clock::time_point start = Clock::now();
  // Later steps are too short to be worth losing the cache for.
  const GenerationCancellation cancellation(is_cancelled);
  cached_tokens = static_cast<std::int64_t>(sequence_->known_part_of(prompt.ids));
  sequence_->begin(prompt.ids, sampling_);
  const TokenId id = sequence_->next(most_tokens_ > 1);
  first_token_at_ = Clock::now();
  time_to_first_token = prompt.encoding_time + (first_token_at_ - start);
  return id;
}

std::string Generation::Impl::step() {
  StopReason reason = is_cancelled        ? StopReason::Cancelled
                      : most_tokens_ == 0 ? reason_at_most_
                                          : StopReason::None;
  std::string piece;
  if (reason == StopReason::None) {
    ids.push_back(ids.empty() ? first_token() : sequence_->next(std::ssize(ids) + 1 < most_tokens_));
    time_after_first_token = Clock::now() - first_token_at_;
    if (std::ranges::count(stop_tokens_, ids.back()) > 0) {
      reason = StopReason::StopToken;
    } else {
      piece = stream_.add(ids.back());
      if (std::ssize(ids) == most_tokens_) reason = reason_at_most_;
    }
  }
  if (reason != StopReason::None) piece += stream_.finish();
  piece = stop_strings_.pass(piece);
  if (stop_strings_.has_stopped()) reason = StopReason::StopString;
  if (reason == StopReason::None) return piece;
  end(reason);
  return piece + stop_strings_.release();
}

std::optional<std::string> Generation::Impl::next() {
  const ForkBarrier barrier;
  try {
    return reporting_exhaustion(context_, [&]() -> std::optional<std::string> {
      while (stop_reason == StopReason::None) {
        std::string piece = step();
        text += piece;
        if (!piece.empty()) return piece;
      }
      return std::nullopt;
    });
  } catch (const Error& error) {
    end(StopReason::Cancelled);
    has_failed = !is_cancelled || error.kind() != ErrorKind::Cancelled;
    if (has_failed) throw;
    return std::nullopt;
  }
}

Generation::Generation(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
Generation::Generation(Generation&&) noexcept = default;
Generation& Generation::operator=(Generation&&) noexcept = default;
Generation::~Generation() = default;

std::optional<std::string> Generation::next() { return impl_->next(); }
void Generation::cancel() { impl_->is_cancelled = true; }
const std::string& Generation::text() const { return impl_->text; }
const std::vector<TokenId>& Generation::prompt_ids() const { return impl_->prompt.ids; }
const std::vector<TokenId>& Generation::ids() const { return impl_->ids; }
StopReason Generation::stop_reason() const { return impl_->stop_reason; }
std::int64_t Generation::cached_tokens() const { return impl_->cached_tokens; }

double Generation::first_token_ms() const {
  return std::chrono::duration<double, std::milli>(impl_->time_to_first_token).count();
}

double Generation::tokens_per_second() const {
  const double seconds = std::chrono::duration<double>(impl_->time_after_first_token).count();
  return impl_->ids.size() < 2 || seconds == 0 ? 0 : static_cast<double>(impl_->ids.size() - 1) / seconds;
}

const char* name_of(StopReason reason) {
  constexpr std::array kNames{"none", "stop_token", "stop_string", "max_tokens", "context_full", "cancelled"};
  return kNames.at(static_cast<std::size_t>(reason));
}

}  // namespace ingot
