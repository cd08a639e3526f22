#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ingot/tokenizer.h"
#include "text/json.h"

namespace ingot::text {

/// Finds the tokens that a text starts with.
class PrefixSet {
 public:
  using Entry = std::pair<std::string, TokenId>;

  PrefixSet() = default;
  explicit PrefixSet(std::vector<Entry> entries) : entries_(std::move(entries)) {
    std::erase_if(entries_, [](const Entry& entry) { return entry.first.empty(); });
    std::ranges::sort(entries_);
  }
  bool empty() const { return entries_.empty(); }

  /// Calls `visit(length, id)`, for the shortest first. Of equal tokens it takes the greatest id.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    auto first = entries_.begin();
    auto end = entries_.end();
    for (std::size_t depth = 0; depth < text.size() && first != end; ++depth) {
      const auto byte_of = [depth](const Entry& entry) {
        return static_cast<unsigned char>(entry.first[depth]);
      };
      const auto byte = static_cast<unsigned char>(text[depth]);
      const auto matching = std::ranges::lower_bound(first, end, byte, {}, byte_of);
      end = std::ranges::upper_bound(matching, end, byte, {}, byte_of);
      first = std::partition_point(matching, end,
                                   [&](const Entry& entry) { return entry.first.size() == depth + 1; });
      if (first != matching) visit(depth + 1, std::prev(first)->second);
    }
  }

 private:
  std::vector<Entry> entries_;
};

/// The tokens of a model, by text and by id.
class Vocabulary {
 public:
  /// From an object of ids, or from Unigram's list of tokens and scores.
  explicit Vocabulary(const Json& description);
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;

  std::size_t size() const { return tokens_.size(); }
  std::optional<TokenId> find(const std::string& token) const;
  /// Null for an id that has no token.
  const std::string* token(TokenId id) const;
  /// The tokens that start with `prefix`, less that.
  PrefixSet prefix_set(std::string_view prefix = {}) const;
  /// Appends a token such as <0x0A> for each byte, unless one of them is missing.
  bool append_bytes(std::string_view bytes, std::vector<TokenId>& ids) const;

 private:
  std::unordered_map<std::string, TokenId> ids_;
  /// They point at the keys of `ids_`.
  std::vector<const std::string*> tokens_;
};

/// Refuses an id so far beyond the number of tokens that a table by id would be out of proportion.
TokenId checked_id(const Json& id, std::size_t token_count);

}  // namespace ingot::text
