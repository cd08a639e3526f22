#include <cstdint>
#include <queue>

#include "text/tokenizer/model.h"
#include "text/tokenizer/unicode.h"

namespace ingot::text {
namespace {

/// Starts from single characters, and merges neighbours in the order of a list of pairs.
class BytePairModel final : public TokenModel {
 public:
  BytePairModel(const Json& description, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(field_or<std::string>(description, "continuing_subword_prefix", "")),
        suffix_(field_or<std::string>(description, "end_of_word_suffix", "")),
        fuses_unknown_(field_or(description, "fuse_unk", false)),
        has_byte_fallback_(field_or(description, "byte_fallback", false)),
        takes_whole_words_(field_or(description, "ignore_merges", false)) {
    if (field_or(description, "dropout", 0.0) != 0)
      fail_unsupported("it drops merges at random, which is for training");
    if (const Json& token = field(description, "unk_token"); !token.is_null())
      unknown_ = vocabulary.find(string_of(token));
    const Json::array_t& merges = items_of(description.at("merges"));
    merges_.reserve(merges.size());
    for (std::size_t rank = 0; rank < merges.size(); ++rank) add_merge(merges[rank], rank);
  }

  void append_tokens(const std::string& word, const TokenFilter& is_allowed,
                     std::vector<TokenId>& ids) const override {
    if (const auto whole = takes_whole_words_ ? vocabulary_.find(word) : std::nullopt;
        whole && is_allowed(*whole)) {
      ids.push_back(*whole);
      return;
    }
    std::vector<TokenId> tokens = characters_of(word);
    merge_all(tokens, is_allowed);
    std::ranges::remove_copy(tokens, std::back_inserter(ids), kMergedAway);
  }

 private:
  static constexpr TokenId kMergedAway = -1;
  struct Merge {
    std::size_t rank;
    TokenId result;
  };
  static std::uint64_t pair_key(TokenId left, TokenId right) {
    return (static_cast<std::uint64_t>(left) << 32) | static_cast<std::uint32_t>(right);
  }

  /// It is two strings, or one with a space.
  void add_merge(const Json& entry, std::size_t rank) {
    std::string left;
    std::string right;
    if (entry.is_string()) {
      const std::string& both = string_of(entry);
      const std::size_t space = both.find(' ');
      if (space == std::string::npos) fail("merge {} is not a pair", rank);
      left = both.substr(0, space);
      right = both.substr(space + 1);
    } else {
      left = string_of(entry.at(0));
      right = string_of(entry.at(1));
    }
    const auto id_of = [&](const std::string& token) {
      const std::optional<TokenId> id = vocabulary_.find(token);
      if (!id) fail("merge {} needs a token that is not in the vocabulary", rank);
      return *id;
    };
    const TokenId result = id_of(left + right.substr(std::min(prefix_.size(), right.size())));
    merges_[pair_key(id_of(left), id_of(right))] = {rank, result};
  }

  std::vector<TokenId> characters_of(const std::string& word) const {
    std::vector<TokenId> tokens;
    bool follows_unknown = false;
    for_each_character(word, [&](Character character) {
      std::string spelling = character.bytes.data() == word.data() ? "" : prefix_;
      spelling += character.bytes;
      if (&character.bytes.back() == &word.back()) spelling += suffix_;
      const std::optional<TokenId> id = vocabulary_.find(spelling);
      if (id) tokens.push_back(*id);
      const bool is_unknown = !id && !(has_byte_fallback_ && vocabulary_.append_bytes(spelling, tokens));
      if (is_unknown && unknown_ && !(fuses_unknown_ && follows_unknown)) tokens.push_back(*unknown_);
      follows_unknown = is_unknown;
    });
    return tokens;
  }

  /// A merged token takes the place of its left part.
  void merge_all(std::vector<TokenId>& tokens, const TokenFilter& is_allowed) const {
    const std::size_t count = tokens.size();
    std::vector<std::size_t> next(count);
    std::vector<std::size_t> previous(count);
    for (std::size_t i = 0; i < count; ++i)
      std::tie(previous[i], next[i]) = std::pair(i == 0 ? count : i - 1, i + 1);
    const auto merge_at = [&](std::size_t left) -> const Merge* {
      if (left == count || tokens[left] == kMergedAway || next[left] == count) return nullptr;
      const auto found = merges_.find(pair_key(tokens[left], tokens[next[left]]));
      return found != merges_.end() && is_allowed(found->second.result) ? &found->second : nullptr;
    };
    using RankAndPlace = std::pair<std::size_t, std::size_t>;
    std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> candidates;
    const auto offer = [&](std::size_t left) {
      if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
    };
    for (std::size_t i = 0; i < count; ++i) offer(i);
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge* const merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;
      tokens[left] = merge->result;
      tokens[next[left]] = kMergedAway;
      next[left] = next[next[left]];
      if (next[left] != count) previous[next[left]] = left;
      offer(previous[left]);
      offer(left);
    }
  }

  const Vocabulary& vocabulary_;
  std::string prefix_;
  std::string suffix_;
  bool fuses_unknown_;
  bool has_byte_fallback_;
  bool takes_whole_words_;
  std::optional<TokenId> unknown_;
  std::unordered_map<std::uint64_t, Merge> merges_;
};

}  // namespace

std::unique_ptr<const TokenModel> read_byte_pair_model(const Json& description,
                                                       const Vocabulary& vocabulary) {
  return std::make_unique<BytePairModel>(description, vocabulary);
}

}  // namespace ingot::text
