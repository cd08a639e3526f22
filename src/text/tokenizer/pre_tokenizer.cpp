#include "text/tokenizer/pre_tokenizer.h"

#include <cstdint>

#include "text/tokenizer/limits.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

using WordStep = PreTokenizer::Step;

/// What becomes of the stretches that a pattern matches.
enum class Delimiters : std::uint8_t { Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous };

Delimiters delimiters_named(const std::string& name) {
  if (name == "Removed") return Delimiters::Removed;
  if (name == "Isolated") return Delimiters::Isolated;
  if (name == "MergedWithPrevious") return Delimiters::MergedWithPrevious;
  if (name == "MergedWithNext") return Delimiters::MergedWithNext;
  if (name == "Contiguous") return Delimiters::Contiguous;
  fail("\"{}\" is no way to split", name);
}

bool joins_previous(Delimiters delimiters, bool previous_is_delimiter, bool is_delimiter) {
  switch (delimiters) {
    case Delimiters::MergedWithPrevious: return is_delimiter && !previous_is_delimiter;
    case Delimiters::MergedWithNext: return previous_is_delimiter && !is_delimiter;
    case Delimiters::Contiguous: return previous_is_delimiter == is_delimiter;
    default: return false;
  }
}

WordStep splitting(Pattern pattern, Delimiters delimiters, bool inverted = false) {
  return [=](const Word& word, std::vector<Word>& parts) {
    std::size_t done = 0;
    bool previous_is_delimiter = false;
    const auto take_until = [&](std::size_t end, bool is_delimiter) {
      const std::string_view part = std::string_view(word.text).substr(done, end - done);
      if (done > 0 && joins_previous(delimiters, previous_is_delimiter, is_delimiter)) {
        parts.back().text += part;
      } else if (!is_delimiter || delimiters != Delimiters::Removed) {
        parts.push_back({std::string(part), word.is_first && done == 0});
      }
      previous_is_delimiter = is_delimiter;
      done = end;
    };
    for (const Stretch match : pattern.find_all(word.text)) {
      if (match.begin > done) take_until(match.begin, inverted);
      take_until(match.end, !inverted);
    }
    if (done < word.text.size()) take_until(word.text.size(), inverted);
  };
}

template <class Change>
WordStep changing(Change change) {
  return [=](const Word& word, std::vector<Word>& parts) { parts.push_back({change(word), word.is_first}); };
}

std::vector<WordStep> byte_level_steps(const Json& step) {
  std::vector<WordStep> steps;
  if (field_or(step, "add_prefix_space", true))
    steps.push_back(
        changing([](const Word& word) { return word.text.starts_with(' ') ? word.text : ' ' + word.text; }));
  if (field_or(step, "use_regex", true)) {
    const Pattern words =
        Pattern::regex(R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)");
    steps.push_back(splitting(words, Delimiters::Isolated));
  }
  steps.push_back(changing([](const Word& word) { return spelled_bytes(word.text); }));
  return steps;
}

std::vector<WordStep> metaspace_steps(const Json& step) {
  const std::string mark = checked_token(step.at("replacement"));
  const auto marked = [mark, scheme = prepend_scheme_of(step),
                       space = Pattern::literal(" ")](const Word& word) {
    const std::string text = space.replace_all(word.text, mark);
    const bool prepends = scheme == "always" || (scheme == "first" && word.is_first);
    return prepends && !text.starts_with(mark) ? mark + text : text;
  };
  if (!field_or(step, "split", true)) return {changing(marked)};
  return {changing(marked), splitting(Pattern::literal(mark), Delimiters::MergedWithNext)};
}

std::vector<WordStep> word_steps(const Json& step) {
  const auto at_spaces = [] { return splitting(Pattern::regex(R"(\s)"), Delimiters::Removed); };
  const auto at_punctuation = [](Delimiters delimiters) {
    return splitting(Pattern::regex(R"([\p{P}$+<=>^`|~])"), delimiters);
  };
  const std::string& type = string_of(step.at("type"));
  if (type == "ByteLevel") return byte_level_steps(step);
  if (type == "Metaspace") return metaspace_steps(step);
  if (type == "WhitespaceSplit") return {at_spaces()};
  if (type == "BertPreTokenizer") return {at_spaces(), at_punctuation(Delimiters::Isolated)};
  if (type == "Punctuation")
    return {at_punctuation(delimiters_named(field_or<std::string>(step, "behavior", "Isolated")))};
  if (type == "Whitespace")
    return {splitting(Pattern::regex(R"([\w\x{200C}\x{200D}]+|[^\w\x{200C}\x{200D}\s]+)"),
                      Delimiters::Removed, true)};
  if (type == "CharDelimiterSplit")
    return {splitting(Pattern::literal(checked_token(step.at("delimiter"))), Delimiters::Removed)};
  if (type == "Digits") {
    const bool singly = field_or(step, "individual_digits", false);
    return {splitting(Pattern::regex(R"(\p{N})"), singly ? Delimiters::Isolated : Delimiters::Contiguous)};
  }
  if (type == "Split") {
    return {splitting(Pattern::read(step.at("pattern")), delimiters_named(string_of(step.at("behavior"))),
                      field_or(step, "invert", false))};
  }
  fail_unsupported("the pre-tokenizer \"{}\" is not supported", type);
}

}  // namespace

std::string prepend_scheme_of(const Json& metaspace) {
  if (!field_or(metaspace, "add_prefix_space", true)) return "never";
  return field_or<std::string>(metaspace, "prepend_scheme", "always");
}

PreTokenizer::PreTokenizer(const Json& description) {
  for (const Json* step : steps_of(description, "pretokenizers")) {
    for (WordStep& part : word_steps(*step)) steps_.push_back(std::move(part));
  }
}

std::vector<Word> PreTokenizer::apply(Word text) const {
  const std::size_t original_bytes = text.text.size();
  if (original_bytes == 0) return {};
  std::vector<Word> words{std::move(text)};
  for (const Step& step : steps_) {
    std::vector<Word> parts;
    std::size_t bytes = 0;
    for (const Word& word : words) {
      const std::size_t first_new = parts.size();
      step(word, parts);
      for (std::size_t i = first_new; i < parts.size(); ++i) bytes += parts[i].text.size();
      check_growth(bytes, original_bytes);
    }
    std::erase_if(parts, [](const Word& part) { return part.text.empty(); });
    words = std::move(parts);
  }
  return words;
}

}  // namespace ingot::text
