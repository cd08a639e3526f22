#include "text/tokenizer/model.h"

#include <limits>

#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

TokenId unknown_token_of(const Json& description, const Vocabulary& vocabulary) {
  const std::string& token = string_of(description.at("unk_token"));
  const std::optional<TokenId> id = vocabulary.find(token);
  if (!id) fail("the token for unknown text, \"{}\", is not in the vocabulary", token);
  return *id;
}

class WordLevel final : public TokenModel {
 public:
  WordLevel(const Json& description, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), unknown_(unknown_token_of(description, vocabulary)) {}

  void append_tokens(const std::string& word, const TokenFilter& is_allowed,
                     std::vector<TokenId>& ids) const override {
    const std::optional<TokenId> id = vocabulary_.find(word);
    ids.push_back(id && is_allowed(*id) ? *id : unknown_);
  }

 private:
  const Vocabulary& vocabulary_;
  TokenId unknown_;
};

/// Takes the longest token, again and again.
class WordPiece final : public TokenModel {
 public:
  WordPiece(const Json& description, const Vocabulary& vocabulary)
      : starts_(vocabulary.prefix_set()),
        continuations_(
            vocabulary.prefix_set(field_or<std::string>(description, "continuing_subword_prefix", "##"))),
        most_characters_(field_or<std::size_t>(description, "max_input_chars_per_word", 100)),
        unknown_(unknown_token_of(description, vocabulary)) {}

  void append_tokens(const std::string& word, const TokenFilter& is_allowed,
                     std::vector<TokenId>& ids) const override {
    std::size_t characters = 0;
    for_each_character(word, [&](Character /*character*/) { ++characters; });
    const std::size_t before = ids.size();
    std::string_view rest = word;
    while (!rest.empty() && characters <= most_characters_) {
      std::size_t longest = 0;
      TokenId best = 0;
      (ids.size() == before ? starts_ : continuations_)
          .for_each_prefix(rest, [&](std::size_t length, TokenId id) {
            if (is_allowed(id)) std::tie(longest, best) = std::pair(length, id);
          });
      if (longest == 0) break;
      ids.push_back(best);
      rest.remove_prefix(longest);
    }
    if (rest.empty()) return;
    ids.resize(before);
    ids.push_back(unknown_);
  }

 private:
  PrefixSet starts_;
  PrefixSet continuations_;
  std::size_t most_characters_;
  TokenId unknown_;
};

/// Takes the tokens whose scores have the greatest sum.
class Unigram final : public TokenModel {
 public:
  Unigram(const Json& description, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        tokens_(vocabulary.prefix_set()),
        has_byte_fallback_(field_or(description, "byte_fallback", false)) {
    constexpr double kUnknownPenalty = 10;
    for (const Json& entry : items_of(description.at("vocab"))) scores_.push_back(entry.at(1).get<double>());
    if (scores_.empty()) fail("its vocabulary is empty");
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    if (const Json& id = field(description, "unk_id"); !id.is_null())
      unknown_ = checked_id(id, scores_.size());
  }

  void append_tokens(const std::string& word, const TokenFilter& is_allowed,
                     std::vector<TokenId>& ids) const override {
    const std::vector<Path> best = best_paths(word, is_allowed);
    std::vector<std::size_t> ends;
    for (std::size_t end = word.size(); end > 0; end = best[end].start) {
      const bool continues_unknown =
          !ends.empty() && is_unknown(best[end].id) && is_unknown(best[ends.back()].id);
      if (!continues_unknown) ends.push_back(end);
    }
    std::size_t start = 0;
    for (auto end = ends.rbegin(); end != ends.rend(); start = *end++) {
      if (!is_unknown(best[*end].id)) {
        ids.push_back(best[*end].id);
      } else if (!has_byte_fallback_ ||
                 !vocabulary_.append_bytes(std::string_view(word).substr(start, *end - start), ids)) {
        if (!unknown_) fail("the tokenizer has no token for a part of this text");
        ids.push_back(*unknown_);
      }
    }
  }

 private:
  static constexpr TokenId kNoToken = -1;
  static constexpr std::size_t kUnreached = std::numeric_limits<std::size_t>::max();
  /// The best way to a place in the word, by its last token.
  struct Path {
    double score = 0;
    std::size_t start = kUnreached;
    TokenId id = kNoToken;
  };

  bool is_unknown(TokenId id) const { return id == kNoToken || id == unknown_; }

  std::vector<Path> best_paths(std::string_view word, const TokenFilter& is_allowed) const {
    std::vector<Path> best(word.size() + 1);
    std::size_t start = 0;
    for_each_character(word, [&](Character character) {
      const auto offer = [&](std::size_t length, TokenId id, double score) {
        Path& path = best[start + length];
        score += best[start].score;
        if (path.start == kUnreached || score > path.score) path = {score, start, id};
      };
      bool has_token = false;
      tokens_.for_each_prefix(word.substr(start), [&](std::size_t length, TokenId id) {
        if (!is_allowed(id)) return;
        offer(length, id, scores_[id]);
        has_token = has_token || length == character.bytes.size();
      });
      if (!has_token) offer(character.bytes.size(), kNoToken, unknown_score_);
      start += character.bytes.size();
    });
    return best;
  }

  const Vocabulary& vocabulary_;
  PrefixSet tokens_;
  bool has_byte_fallback_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  std::optional<TokenId> unknown_;
};

/// The first files did not name it.
std::string model_type_of(const Json& description) {
  if (description.contains("type")) return string_of(description.at("type"));
  if (description.contains("merges")) return "BPE";
  if (description.at("vocab").is_array()) return "Unigram";
  return description.contains("continuing_subword_prefix") ? "WordPiece" : "WordLevel";
}

}  // namespace

std::unique_ptr<const TokenModel> read_model(const Json& description, const Vocabulary& vocabulary) {
  const std::string type = model_type_of(description);
  if (type == "BPE") return read_byte_pair_model(description, vocabulary);
  if (type == "Unigram") return std::make_unique<Unigram>(description, vocabulary);
  if (type == "WordPiece") return std::make_unique<WordPiece>(description, vocabulary);
  if (type == "WordLevel") return std::make_unique<WordLevel>(description, vocabulary);
  fail_unsupported("the model \"{}\" is not supported", type);
}

}  // namespace ingot::text
