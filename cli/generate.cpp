#include <fmt/ranges.h>

#include <cstdio>
#include <iostream>

#include "ingot_internal/language.h"
#include "support.h"

namespace ingot::cli {
namespace {

LanguageModel load_language_model(const ModelOptions& model, const TextOptions& text) {
  std::optional<Tokenizer> tokenizer;
  if (!text.tokenizer.empty()) tokenizer = Tokenizer::load(text.tokenizer);
  return LanguageModel::load(model.path, load_options(model), std::move(tokenizer));
}

void print_now(std::string_view text) {
  fmt::print("{}", text);
  if (std::fflush(stdout) != 0) fail("cannot write to standard output");
}

/// A model's text must not command a terminal, but it keeps its lines and tabs.
std::string for_terminal(std::string_view text) {
  std::string shown;
  for (std::size_t end = 0; (end = text.find_first_of("\n\t")) != std::string_view::npos;
       text.remove_prefix(end + 1))
    shown += printable(text.substr(0, end)) + text[end];
  return shown + printable(text);
}

void print_generation(Generation generation, const LanguageModel& model, bool as_json) {
  const bool is_terminal = os::is_terminal(stdout);
  while (const std::optional<std::string> piece = generation.next()) {
    if (!as_json) print_now(is_terminal ? for_terminal(*piece) : *piece);
  }
  if (as_json) {
    fmt::print(R"({{"text": {}, "prompt_ids": [{}], "ids": [{}], "stop_reason": "{}", "cached_tokens": {}, )"
               R"("first_token_ms": {:.3f}, "tokens_per_s": {:.1f}}})",
               json_string(generation.text()), fmt::join(generation.prompt_ids(), ", "),
               fmt::join(generation.ids(), ", "), name_of(generation.stop_reason()),
               generation.cached_tokens(), generation.first_token_ms(), generation.tokens_per_second());
  }
  print_now("\n");
  if (generation.stop_reason() == StopReason::ContextFull)
    notice(
        fmt::format("the text ends here because the context of {} tokens is full", model.context_length()));
}

}  // namespace

int generate(const ModelOptions& model, const TextOptions& text) {
  const LanguageModel language_model = load_language_model(model, text);
  print_generation(language_model.generate(text.prompt, text.generation), language_model, text.json);
  return kDone;
}

int chat(const ModelOptions& model, const TextOptions& text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const LanguageModel language_model = load_language_model(model, text);
  Chat conversation = language_model.chat(text.system);
  const bool is_typed = os::is_terminal(stdin);
  for (std::string line;;) {
    if (is_typed) std::cerr << "> ";
    if (!std::getline(std::cin, line)) return kDone;
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) print_generation(conversation.send(line, text.generation), language_model, text.json);
  }
}

}  // namespace ingot::cli
