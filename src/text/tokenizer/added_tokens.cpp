#include "text/tokenizer/added_tokens.h"

#include "text/tokenizer/limits.h"
#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

bool ends_within(std::size_t end, std::span<const Stretch> stretches) {
  const auto found = std::ranges::lower_bound(stretches, end, {}, &Stretch::end);
  return found != stretches.end() && found->begin < end;
}

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

}  // namespace

AddedTokens::AddedTokens(const Json& description, std::size_t vocabulary_size, const Normalizer& normalizer) {
  if (description.is_null()) return;
  std::vector<PrefixSet::Entry> raw;
  std::vector<PrefixSet::Entry> normalized;
  for (const Json& entry : items_of(description)) {
    const TokenId id = checked_id(entry.at("id"), vocabulary_size + description.size());
    Token& token = tokens_[id] = {checked_token(entry.at("content")), field_or(entry, "special", false),
                                  field_or(entry, "single_word", false), field_or(entry, "lstrip", false),
                                  field_or(entry, "rstrip", false)};
    if (field_or(entry, "normalized", !token.is_special)) {
      token.content = normalizer.apply(token.content);
      normalized.emplace_back(checked_token(token.content), id);
      has_normalized_special_ = has_normalized_special_ || token.is_special;
    } else {
      raw.emplace_back(token.content, id);
    }
  }
  raw_ = PrefixSet(std::move(raw));
  normalized_ = PrefixSet(std::move(normalized));
}

const AddedTokens::Token* AddedTokens::find(TokenId id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : &found->second;
}

bool AddedTokens::is_special(TokenId id) const {
  const Token* const token = find(id);
  return token != nullptr && token->is_special;
}

std::vector<AddedTokens::Part> AddedTokens::split(std::string_view text, bool is_normalized,
                                                  std::span<const Stretch> plain) const {
  const PrefixSet& wanted = is_normalized ? normalized_ : raw_;
  std::vector<Part> parts;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size() && !wanted.empty();) {
    Part longest{{at, at + 1}, std::nullopt};
    wanted.for_each_prefix(text.substr(at), [&](std::size_t length, TokenId id) {
      if (!is_special(id) || !ends_within(at + length, plain)) longest = {{at, at + length}, id};
    });
    Stretch& found = longest.stretch;
    at = found.end;
    if (!longest.id) continue;
    const Token& token = tokens_.at(*longest.id);
    if (token.is_whole_word && touches_word(text.substr(0, found.begin), text.substr(found.end))) continue;
    if (token.takes_space_before)
      found.begin = done + without_trailing_space(text.substr(done, found.begin - done)).size();
    if (token.takes_space_after)
      found.end = text.size() - without_leading_space(text.substr(found.end)).size();
    if (done < found.begin) parts.push_back({{done, found.begin}, std::nullopt});
    parts.push_back(longest);
    at = done = found.end;
  }
  if (done < text.size()) parts.push_back({{done, text.size()}, std::nullopt});
  return parts;
}

}  // namespace ingot::text
