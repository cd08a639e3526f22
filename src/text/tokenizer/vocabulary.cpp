#include "text/tokenizer/vocabulary.h"

#include "text/tokenizer/limits.h"

namespace ingot::text {

TokenId checked_id(const Json& id, std::size_t token_count) {
  constexpr std::size_t kMostUnusedIds = 1 << 20;
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= token_count + kMostUnusedIds)
    fail("an id must be a whole number below {}", token_count + kMostUnusedIds);
  return id.get<TokenId>();
}

Vocabulary::Vocabulary(const Json& description) {
  ids_.reserve(description.size());
  const auto add = [&](const std::string& token, TokenId id) {
    if (std::cmp_greater_equal(id, tokens_.size())) tokens_.resize(id + 1);
    tokens_[id] = &ids_.insert_or_assign(checked_token(token), id).first->first;
  };
  if (description.is_array()) {
    for (const Json& entry : description) add(string_of(entry.at(0)), static_cast<TokenId>(tokens_.size()));
  } else {
    for (const auto& [token, id] : description.get_ref<const Json::object_t&>())
      add(token, checked_id(id, description.size()));
  }
}

std::optional<TokenId> Vocabulary::find(const std::string& token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const std::string* Vocabulary::token(TokenId id) const {
  return id >= 0 && std::cmp_less(id, tokens_.size()) ? tokens_[id] : nullptr;
}

PrefixSet Vocabulary::prefix_set(std::string_view prefix) const {
  std::vector<PrefixSet::Entry> entries;
  for (const auto& [token, id] : ids_) {
    if (token.starts_with(prefix)) entries.emplace_back(token.substr(prefix.size()), id);
  }
  return PrefixSet(std::move(entries));
}

bool Vocabulary::append_bytes(std::string_view bytes, std::vector<TokenId>& ids) const {
  const std::size_t before = ids.size();
  for (const char byte : bytes) {
    const std::optional<TokenId> id = find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)));
    if (!id) {
      ids.resize(before);
      return false;
    }
    ids.push_back(*id);
  }
  return true;
}

}  // namespace ingot::text
