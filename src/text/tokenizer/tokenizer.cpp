#include "text/tokenizer/tokenizer.h"

#include "core/cancellation.h"
#include "core/memory_limit.h"
#include "core/os.h"
#include "formats/common/bytes.h"
#include "text/tokenizer/limits.h"
#include "text/tokenizer/unicode.h"

namespace ingot {

using text::field;
using text::Json;
using text::Stretch;

Tokenizer::Impl::Impl(const Json& description)
    : normalizer_(field(description, "normalizer")),
      pre_tokenizer_(field(description, "pre_tokenizer")),
      vocabulary_(description.at("model").at("vocab")),
      model_(text::read_model(description.at("model"), vocabulary_)),
      added_(field(description, "added_tokens"), vocabulary_.size(), normalizer_),
      decoder_(field(description, "decoder")) {
  for (const Json* step : text::steps_of(field(description, "post_processor"), "processors"))
    read_frame(*step);
}

void Tokenizer::Impl::read_frame(const Json& step) {
  constexpr std::size_t kMostFrameTokens = 1024;
  std::vector<TokenId> before;
  bool is_after = false;
  const auto add = [&](const Json& id) {
    (is_after ? closing_ : before).push_back(text::checked_id(id, vocabulary_.size()));
    if (before.size() + closing_.size() > kMostFrameTokens)
      fail("it puts more than {} tokens round a text", kMostFrameTokens);
  };
  const std::string& type = text::string_of(step.at("type"));
  if (type == "TemplateProcessing") {
    for (const Json& item : text::items_of(step.at("single"))) {
      is_after = is_after || item.contains("Sequence");
      if (item.contains("Sequence")) continue;
      const Json& token = step.at("special_tokens").at(text::string_of(item.at("SpecialToken").at("id")));
      std::ranges::for_each(text::items_of(token.at("ids")), add);
    }
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    add(step.at("cls").at(1));
    is_after = true;
    add(step.at("sep").at(1));
  } else if (type != "ByteLevel") {
    fail_unsupported("the post-processor \"{}\" is not supported", type);
  }
  opening_.insert(opening_.begin(), before.begin(), before.end());
}

/// Where the stretches `plain` lie in one part of the text after it has been normalized.
std::vector<Stretch> Tokenizer::Impl::once_normalized(std::string_view text, Stretch part,
                                                      std::span<const Stretch> plain) const {
  std::vector<Stretch> moved;
  if (!added_.has_normalized_special()) return moved;
  const auto place_of = [&](std::size_t offset) {
    const std::string_view before =
        text.substr(part.begin, std::clamp(offset, part.begin, part.end) - part.begin);
    return normalizer_.does_nothing() ? before.size() : normalizer_.apply(before).size();
  };
  for (auto stretch = std::ranges::upper_bound(plain, part.begin, {}, &Stretch::end);
       stretch != plain.end() && stretch->begin < part.end; ++stretch) {
    moved.push_back({place_of(stretch->begin), place_of(stretch->end)});
  }
  return moved;
}

std::vector<TokenId> Tokenizer::Impl::encode(std::string_view text, std::span<const Stretch> plain) const {
  text::require_utf8(text, "the text");
  const text::TokenFilter is_allowed = [&](TokenId id) { return plain.empty() || !is_special(id); };
  const auto cut = [](std::string_view whole, Stretch part) {
    return whole.substr(part.begin, part.end - part.begin);
  };
  std::vector<TokenId> ids;
  for (const auto& [outer, outer_id] : added_.split(text, false, plain)) {
    if (outer_id) {
      ids.push_back(*outer_id);
      continue;
    }
    const std::string normal = normalizer_.apply(cut(text, outer));
    for (const auto& [inner, inner_id] : added_.split(normal, true, once_normalized(text, outer, plain))) {
      if (inner_id) {
        ids.push_back(*inner_id);
        continue;
      }
      stop_if_cancelled();
      for (const text::Word& word :
           pre_tokenizer_.apply({std::string(cut(normal, inner)), outer.begin + inner.begin == 0}))
        model_->append_tokens(word.text, is_allowed, ids);
    }
  }
  return ids;
}

std::vector<TokenId> Tokenizer::Impl::framed(std::vector<TokenId> ids) const {
  ids.insert(ids.begin(), opening_.begin(), opening_.end());
  ids.insert(ids.end(), closing_.begin(), closing_.end());
  return ids;
}

const std::string* Tokenizer::Impl::token(TokenId id) const {
  const text::AddedTokens::Token* const added = added_.find(id);
  return added != nullptr ? &added->content : vocabulary_.token(id);
}

void text::require_utf8(std::string_view text, std::string_view what) {
  if (const std::size_t valid = valid_length(text); valid != text.size())
    fail("{} is not UTF-8: byte {} is {:#04x}", what, valid, static_cast<unsigned char>(text[valid]));
}

std::string text::TextStream::add(TokenId id) {
  const std::string* const token = tokenizer_.token(id);
  if (token == nullptr || (skips_special_ && tokenizer_.is_special(id))) return {};
  if (owes_space_) bytes_ += ' ';
  bytes_ += tokenizer_.decoder().bytes_of(*token, std::exchange(is_first_, false));
  owes_space_ = tokenizer_.decoder().ends_words_with_spaces() && bytes_.ends_with(' ');
  if (owes_space_) bytes_.pop_back();
  return take_characters(bytes_, false);
}

std::string text::TextStream::finish() { return take_characters(bytes_, true); }

Tokenizer Tokenizer::load(const std::string& path) {
  return reporting_exhaustion(path, [&] {
    const auto file = os::MappedFile::open(path);
    return in_context(path, [&] { return parse(formats::as_text(file->bytes())); });
  });
}

Tokenizer Tokenizer::parse(std::string_view json) {
  constexpr std::string_view kContext = "reading a tokenizer.json";
  const auto read = [](const Json& description) { return std::make_shared<const Impl>(description); };
  return reporting_exhaustion(
      kContext, [&] { return in_context(kContext, [&] { return Tokenizer(text::read_json(json, read)); }); });
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  return reporting_exhaustion("encoding a text", [&] {
    return add_special_tokens ? impl_->framed(impl_->encode(text)) : impl_->encode(text);
  });
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special_tokens) const {
  return reporting_exhaustion("decoding tokens", [&] {
    text::TextStream stream(*impl_, skip_special_tokens);
    std::string text;
    for (const TokenId id : ids) text += stream.add(id);
    return text + stream.finish();
  });
}

}  // namespace ingot
