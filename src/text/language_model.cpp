#include "ingot/language_model.h"

#include "core/fork.h"
#include "core/memory_limit.h"
#include "ingot_internal/language.h"
#include "text/generation.h"

namespace ingot {

using Prompt = Generation::Impl::Prompt;

class LanguageModel::Impl {
 public:
  Impl(std::string path, const Program& program, const Method& forward, std::optional<Tokenizer> given)
      : path(std::move(path)),
        engine(std::make_shared<const text::Engine>(this->path, program, forward)),
        tokenizer(given ? std::move(*given) : text::stored_tokenizer(program)),
        pool(std::make_shared<text::SequencePool>(engine)) {}

  /// Does the work of a public function.
  template <class Work>
  auto guarded(const Work& work) const {
    const ForkBarrier barrier;
    return reporting_exhaustion(path, [&] { return in_context(path, work); });
  }

  const text::ChatFormat& chat_format() const {
    const auto& format = engine->facts.chat_format;
    if (!format)
      fail_unsupported("it has no chat format, since {}. It can continue a text with `generate`",
                       engine->facts.why_no_chat);
    return *format;
  }

  /// Before any time goes into a text that cannot fit.
  void check_text(std::string_view text, std::string_view what) const {
    constexpr std::size_t kMostBytesForToken = 256;
    if (text.size() / kMostBytesForToken > static_cast<std::size_t>(engine->facts.context_length))
      fail("{} has {} bytes, far too many for the context of {} tokens", what, text.size(),
           engine->facts.context_length);
    text::require_utf8(text, what);
  }

  Prompt raw_prompt(std::string_view text) const {
    const auto start = Generation::Impl::Clock::now();
    check_text(text, "the prompt");
    std::vector<TokenId> ids = implementation_of(tokenizer).opening();
    std::ranges::copy(implementation_of(tokenizer).encode(text), std::back_inserter(ids));
    return {std::move(ids), true, Generation::Impl::Clock::now() - start};
  }

  Prompt chat_prompt(const std::optional<std::string>& system, std::span<const text::Turn> earlier,
                     std::string_view message) const {
    const auto start = Generation::Impl::Clock::now();
    check_text(message, "the message");
    const text::Transcript transcript = chat_format().write(system, earlier, message);
    std::vector<TokenId> ids = implementation_of(tokenizer).encode(transcript.text, transcript.plain);
    return {std::move(ids), false, Generation::Impl::Clock::now() - start};
  }

  /// Takes a sequence from the pool, unless `kept` has one.
  std::shared_ptr<Generation::Impl> start(Prompt prompt, const GenerateOptions& options,
                                          std::shared_ptr<text::Sequence>& kept) const {
    const auto find = [&](std::span<const TokenId> ids) { return kept ? kept : kept = pool->lease(ids); };
    return std::make_shared<Generation::Impl>(path, engine->facts, tokenizer, std::move(prompt), options,
                                              find);
  }

  Generation generate(Prompt prompt, const GenerateOptions& options) const {
    std::shared_ptr<text::Sequence> sequence;
    return Generation(start(std::move(prompt), options, sequence));
  }

  const std::string path;
  const std::shared_ptr<const text::Engine> engine;
  const Tokenizer tokenizer;
  const std::shared_ptr<text::SequencePool> pool;
};

class Chat::Impl {
 public:
  Impl(std::shared_ptr<const LanguageModel::Impl> model, std::optional<std::string> system)
      : model_(std::move(model)), system_(std::move(system)) {}

  Generation send(std::string_view message, const GenerateOptions& options) {
    return model_->guarded([&] {
      if (options.raw) fail("a chat cannot be raw");
      close_last_turn();
      last_message_ = message;
      last_ = model_->start(model_->chat_prompt(system_, turns_, message), options, sequence_);
      return Generation(last_);
    });
  }

 private:
  void close_last_turn() {
    if (!last_) return;
    last_->end(StopReason::Cancelled);
    if (!last_->has_failed) turns_.push_back({last_message_, last_->text});
    last_.reset();
  }

  std::shared_ptr<const LanguageModel::Impl> model_;
  std::optional<std::string> system_;
  std::vector<text::Turn> turns_;
  std::shared_ptr<text::Sequence> sequence_;
  std::string last_message_;
  std::shared_ptr<Generation::Impl> last_;
};

Chat::Chat(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Chat::Chat(Chat&&) noexcept = default;
Chat& Chat::operator=(Chat&&) noexcept = default;
Chat::~Chat() = default;
Generation Chat::send(std::string_view message, const GenerateOptions& options) {
  return impl_->send(message, options);
}

LanguageModel LanguageModel::load(const std::string& path, const LoadOptions& options,
                                  std::optional<Tokenizer> tokenizer) {
  const Program program = Program::load(path, options);
  const Method forward = program.method();
  const ForkBarrier barrier;
  return reporting_exhaustion(path, [&] {
    return in_context(path, [&] {
      return LanguageModel(std::make_shared<const Impl>(path, program, forward, std::move(tokenizer)));
    });
  });
}

Device LanguageModel::device() const { return impl_->engine->program.device(); }
const Tokenizer& LanguageModel::tokenizer() const { return impl_->tokenizer; }
std::int64_t LanguageModel::context_length() const { return impl_->engine->facts.context_length; }
bool LanguageModel::has_chat_format() const { return impl_->engine->facts.chat_format.has_value(); }

Generation LanguageModel::generate(std::string_view prompt, const GenerateOptions& options) const {
  return impl_->guarded([&] {
    const bool is_raw = options.raw || !has_chat_format();
    return impl_->generate(is_raw ? impl_->raw_prompt(prompt) : impl_->chat_prompt({}, {}, prompt), options);
  });
}

Generation LanguageModel::generate(std::span<const TokenId> prompt, const GenerateOptions& options) const {
  return impl_->guarded([&] { return impl_->generate({{prompt.begin(), prompt.end()}}, options); });
}

Chat LanguageModel::chat(std::optional<std::string> system) const {
  return impl_->guarded([&] {
    const text::ChatFormat& format = impl_->chat_format();
    if (system) {
      format.require_system();
      impl_->check_text(*system, "the system message");
    }
    return Chat(std::make_unique<Chat::Impl>(impl_, std::move(system)));
  });
}

int LanguageModel::prepare() const {
  return impl_->guarded([&] { return impl_->engine->prepare(); });
}

bool is_language_model(const Program& program) { return text::has_language_settings(program); }

}  // namespace ingot
